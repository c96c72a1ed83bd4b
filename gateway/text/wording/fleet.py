"""The problems of `fleet/`, and of `project/merging.py`."""

SENTENCES = {
    # A service's state
    "no-answer": "does not answer: {line}",
    "outdated": "the old settings still run; restart applies the new ones",
    "task-outdated": "it last ran with the old settings",
    "folder-gone": "its folder {dir} has been deleted; "
    "it is stopped once its project has been gone for a minute",
    "sandbox-narrowed": "a confined session started it or could have caused its start, so it runs in that "
    "sandbox ({policy}); for its own wider rights, the user can restart it from the panel or a terminal",
    "other-project": "{name} is a service of another project, {project}",
    "no-match": "no matching line came in {seconds:g} s",
    "no-new-line": "no new line came in {seconds:g} s",
    # register
    "leave-id-out": "to add a service, leave its id out",
    "edit-needs-id": "a new service needs a start command; to change {name}, give it as id",
    "command-ambiguous": "several services have this command: {names}; give one of them as id",
    "name-taken": "its project already has a service {name} ({id}); edit that service, or give another name",
    "after-unknown": "after names {name}, and there is no such service; nothing is changed",
    "env-file-missing": "its envFile {file} does not exist; nothing is changed",
    "replaces-failed-command": "this replaces its command, whose last start failed: {cmd}",
    "not-started": "saved, but not started: {detail}",
    "edit-saved": "the edit is saved",
    "restarted": "restarted with the new settings",
    "name-cut": "its name is cut to {limit} characters",
    "second-of-name": "this is a second {name}, beside {id} ({job})",
    "edit-instead": "to change the first service instead, remove this one and register with id {id}",
    "renamed": "it was called {name}",
    "old-name-in-use": "{name} is still named by {users}; change their after, and their uses of ${variable}",
    "moved": "it is moved from {dir}",
    "dir-not-moved": "dir only says where to look for it; register with id moves it",
    "no-effect": "{field} has no effect on a {kind} service",
    "sandbox-kept": "an edit never widens a sandbox, so it keeps its own ({policy}); "
    "to give it yours ({offered}), register it again without id",
    "sandbox-changed": "it now has this session's sandbox ({policy})",
    "env-dropped": "its env and envFile came from another sandbox, and are dropped; give them again",
    "variables-removed": "removed from its env: {names}",
    # start
    "ended-early": 'exited with code 0 before it answered (a task needs ready: "exit")',
    "stays-registered": "{name} ({id}) stays registered",
    "needs-failed": "it needs {name}, which did not start: {detail}",
    "after-unknown/at-start": "it needs {name}, which did not start: no such service: {name}; "
    "list shows the ids and names",
    "was-stopped": "it was stopped",
    "not-ready": "it was not ready in {minutes:g} minutes",
    "runs-without": "{name} runs, but {detail}",
    "started-dependencies": "started {names}, which it needs",
    "needs-silent": "it needs {name}, which {detail}",
    "silent": "does not answer",
    "may-never-listen": 'if {name} never listens, as a worker or a watcher, give it ready: "log:TEXT" or '
    '"start"; a task needs "exit"',
    "sandbox-needs-dsh/no-proof": "the caller has not shown that it can write in {home}, so the service "
    "could only run in DSH's sandbox, and DSH is not running; "
    "ask the user to run dsh-nursery start in a terminal",
    # stop, down and remove
    "starts-on-demand": "it is onDemand, so any request to its named URL starts it again",
    "stopped-but-needed": "it is needed by {dependents}, still running; start {first} starts it again",
    "removed-but-needed": "{name} is needed by {dependents}; "
    "register it again, or remove it from their after",
    "may-still-run": "{name} may still run: {detail}",
    "removed-but-running": "{name} is removed, but may still run: {detail}",
    "still-held": "{owner} still holds it",
    "project-empty": "the project {project} has no services",
    # dev
    "about": "{name}: {detail}",
    "not-in-project": "the project has no {name}; it has {names}",
    "name-in-use": "another service is called {name} already",
    "adopted": "it was registered by hand for the same job, and is adopted",
    "adopted/replaced": "it was registered by hand for the same job, and is adopted; its command was {cmd}",
    "not-adopted": "{name} runs the same program with other variables, and is left alone",
    "edit-kept": "it keeps its own {fields}, not what {file} gives",
    "obsolete-kept": "{name} is no longer a service of {file}, but stays for its own {fields}; "
    "remove deletes it",
    "obsolete-removed": "{name} is no longer a service of {file}, and is removed",
    "removed-meanwhile": "{name} was removed meanwhile",
    "tried-again": "it had failed, and was started again",
    "needs-blocked": "it is not started, because it needs {name}",
    "runs-outside": "it already runs outside the nursery, at http://localhost:{port}/ (pid {pid}), and is "
    "not started again; use that server, or end it and call dev, or start {name} as a second server",
    "runs-as-other": "{other} already runs the same program, so it is not started; use {other}, "
    "or stop {other} and call dev, or start {name} as a second server",
    "dependencies-missing": "it was not started, since its dependencies are missing",
    "install-first": "to install its dependencies, run in {dir}: {cmd}",
    "file-changed": "{file} has changed since it started; restart applies that",
}
