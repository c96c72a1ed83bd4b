"""The problems and notes of `project/databases/` and `service/database/`."""

SENTENCES = {
    # In the plan
    "database/new": "{file} names {kind}, and this worktree has none yet",
    "database/shared": "this worktree uses {kind} at {address}, so it may share data with the main checkout",
    "database/silent": "nothing answers at {address}, where {file} expects {kind}; setup makes an empty one, "
    "so if the user's data is in a server that is stopped, start that server instead",
    "database/unused": "the app uses this checkout's own {kind}, not the one that answers at {address}; "
    "to use that one, call down, move {dir} away, and call dev",
    "database/setup-separates": "setup gives it its own",
    "database/not-installed": "{file} names {kind}, whose server is not installed: install it and run setup",
    "database/other-kind": "{file} names {kind} at {address}, where nothing answers; "
    "setup runs only PostgreSQL and Redis, so start it yourself",
    "database/fixed": "nothing answers at {address}, where the project expects {kind}",
    "database/make-movable": "no variable is known to change the address in {file}; once the app takes "
    "its host and its port from the environment, setup can give this worktree its own database",
    "database/compose": "the project's own command for it is: {cmd}",
    # Why a migration is not run
    "database/not-ours": "it would touch {kind} at {address}, which {file} names and setup did not make",
    "database/computed": "only the running app can tell which database {file} names",
    "database/only-in-compose": "only {file} names {kind}, so it is not known which address the app uses",
    "database/own-instead": "if that server is not this project's, call {call} and then dev with setup, "
    "which gives this checkout an empty database of its own",
    # At a start
    "database/no-server": "{kind}'s server is not installed; install it, and start this service again",
    "database/other-version": "the data in {dir} is from {kind} {version}, and the installed version is "
    "{installed}; install version {version}, or move that folder away to begin with an empty database",
    "database/in-use": "another server is using the data in {dir}; stop that one first",
    "database/port-taken": "the project's files fix {kind}'s port as {port}, which another program has; "
    "stop that program and start this service again, or, to use that server, move {dir} away and call dev",
    "database/behind-link": "{dir} lies behind a link, so it may be another checkout's data; remove the link",
    "database/as-root": "PostgreSQL refuses to run as root; start the host as an ordinary user",
    "database/step-failed": "{program} has failed with code {code}; its reason is above",
    "database/system-error": "cannot run the database: {reason}: {path}",
    "database/command-invalid": "cannot read the database's command: {reason}",
    "database/no-password": "its env refers to the password of {name}, which has never run in this project; "
    "add {name} to its after, or run dev with setup",
    "database/in-a-shell": "to use it from a shell, first run: source {file}",
    "database/add-after": "add {names} to its after, or it will not use this worktree's databases",
    # For any service that does not speak HTTP
    "not-http": "{url} does not speak HTTP, so a browser cannot open it; give that address to its client",
}
