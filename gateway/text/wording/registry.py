"""The problems of `registry/`."""

SENTENCES = {
    # A service's fields
    "dir-required": "dir is required",
    "dir-missing": "directory does not exist: {dir}",
    "dir-is-file": "{file} is a file; give its directory {advice}",
    "give-dir": "{dir} as dir",
    "give-entry": "{dir} as dir, and {entry} as entry",
    "cwd-deleted": "the working directory has been deleted; give {dir} as an absolute path",
    "cmd-required": "a spawned service needs a start command: give cmd, or use kind static",
    "path-relative": "path must start with /",
    "path-climbs": "path must not contain ..",
    "ready-invalid": "ready is {ready}; it must be port, tcp, start, exit, log:TEXT or http:/path",
    "variable-invalid": "env cannot hold {name}: a variable needs a name without =, and no NUL anywhere",
    "nul-in-field": "{field} must not contain a NUL character",
    "invalid-unicode": "{text} is not valid Unicode",
    "too-many-entries": "{field} has {count} entries; the limit is {limit}",
    "exists": "{name} ({id}) is the same service already; use it, or remove it first",
    # Names
    "no-such-service": "no such service: {key}; list shows the ids and names",
    "name-ambiguous": "the name {name} is ambiguous; use one of these ids: {candidates}",
    "other-worktree": "{name} is not registered in this worktree ({project}), only in another: {candidates}. "
    "Register it here, or give that id to use the other worktree's service",
    "after-foreign": "after names {name}, which its own project does not have. Register it there, "
    "or to use another project's {name}, write its id in after: {candidates}",
    "candidate": "{id} ({job} in {dir})",
    "after-cycle": "after forms a cycle: {cycle}",
    # Ports
    "no-free-port": "no free port in {low}-{high}; remove a service, or widen DSH_NURSERY_PORTS",
    "port-held": "port {port} is taken by {holder}; stop it, or remove and register again",
    "port-taken": "port {port} is taken by another program; stop it, or remove and register again",
    "cannot-listen": "cannot listen on port {port}: {reason}",
    # The file
    "cannot-read": "cannot read {file} now: {reason}",
    "cannot-save": "cannot save {file}: {reason}",
    "file-keeps-changing": "another program has kept changing it for {seconds:g} s",
    "rows-keep-changing": "other calls keep changing the project's services; try again",
    "registry-full": "the registry would grow past {limit} MiB; remove some services",
    "registry-too-deep": "the registry is nested too deeply to be saved",
    "registry-unusable": "cannot use {file}: {detail}. It is left as it is until you fix it",
    "registry-syntax": "cannot use {file}: invalid JSON at line {line}, column {column}: {slip}. "
    "It is left as it is until you fix it",
    "json-syntax": "invalid JSON at line {line}, column {column}: {slip}",
    "json-comment": "a comment, which JSON does not allow",
    "json-trailing-comma": "a trailing comma, which JSON does not allow",
    "json-encoding": "line {line} is not valid {encoding}; save it as UTF-8",
    "json-too-large": "it is larger than {limit} MiB",
    "json-too-deep": "it is nested too deeply",
    "json-no-services": 'it must be an object with an array "services"',
    "json-repeated-key": "the key {key} appears twice in one object",
    "json-infinite": "{number} is not a finite number",
    # A row of the file
    "row-invalid": "row {number} of services.json is invalid: {detail}",
    "row-no-object": "it must be an object",
    "row-empty-key": "id and dir must not be empty",
    "row-null-sandbox": "sandbox must not be null; delete the key to run the command without a sandbox",
    "row-bad-subdomain": "subdomain must have at most 63 characters: a to z, 0 to 9 and inner hyphens",
    "row-repeats-id": "its id {id} is already that of {name}",
    "row-repeats-port": "its port {port} is already that of {name} ({id})",
    "row-relative-dir": 'its dir "{written}" in services.json means a different folder under each host '
    "({dir} here); it needs an absolute path, or one that starts with ~",
    "row-misspelt-key": '"{written}" in services.json is ignored; write "{intended}"',
}
