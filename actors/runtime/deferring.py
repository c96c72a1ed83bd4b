"""Putting off the import of a module that a library names at its top, and that we hardly ever use.

`importlib.util.LazyLoader` does not do this before Python 3.13: an `import` statement counts as a use.
"""

import importlib
import sys
import threading
from types import ModuleType

# trio imports these for TLS, DTLS and foreign host names. They cost a tenth of a nursery's memory.
RARELY_USED = ("ssl", "hmac", "idna")

_one_load = threading.RLock()


class _Deferred(ModuleType):
    def __getattr__(self, name: str) -> object:
        with _one_load:
            if sys.modules.get(self.__name__) is self:
                del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def defer_imports() -> None:
    for name in RARELY_USED:
        sys.modules.setdefault(name, _Deferred(name))
