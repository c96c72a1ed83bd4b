"""The stacks that `dev` knows, one file for each. `stack.py` has their interface."""

from collections.abc import Sequence

from actors.project.frameworks import Framework
from actors.project.stacks import go, hugo, mkdocs, node, python, rails

# The first stack that finds an app in a folder has that folder. MkDocs is last, because many apps have docs.
STACKS = (node.STACK, python.STACK, rails.STACK, hugo.STACK, go.STACK, mkdocs.STACK)
FRAMEWORKS = tuple(framework for stack in STACKS for framework in stack.frameworks)


def framework_of(argv: Sequence[str]) -> Framework | None:
    """The first row that fits a program's plain name and its arguments."""
    arguments = set(argv[1:])
    for framework in FRAMEWORKS:
        for name, *needed in map(str.split, framework.calls):
            fits = name == argv[0] and arguments.issuperset(needed)
            if fits and arguments.isdisjoint((*framework.unless, "--help", "--version")):
                return framework
    return None
