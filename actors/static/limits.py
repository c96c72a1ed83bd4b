"""What clients of a static site may use up. `docs/static-sites.md` states each of these."""

# Every server on localhost shares one cookie jar, and Node's 16 KiB is known to be too little for it.
MAX_HEAD = 64 * 1024
# Browsers and proxies send about twenty.
MAX_FIELDS = 200
# Over all sites. A browser opens six to each; this leaves room for a load test.
MAX_CONNECTIONS = 4096

# From the first byte of a request to its last, however the rest trickles in.
HEAD_SECONDS = 10.0
# Between requests, and for a client that takes no byte of a response. Browsers reconnect unnoticed.
IDLE_SECONDS = 60.0
# Closing a socket with unread input resets it, and the client may lose the response. So we read on a while.
LINGER_SECONDS = 2.0

# Up to here, one write from memory is cheaper than opening the file again for `sendfile`.
SMALL_FILE = 32 * 1024
# Over all sites: the small files of a large app, several times over.
CACHE_BYTES = 16 * 1024 * 1024
# Bounds the harm done by a disk whose times lie, and by writes through `mmap`, which need not move them.
CACHE_SECONDS = 300.0

# Of `_headers` and of `_redirects`. Cloudflare takes 2,100 redirects of up to 1,000 characters.
MAX_RULE_BYTES = 512 * 1024
MAX_RULE_LINES = 5000
MAX_REDIRECT = 1000

# Names in a listing, and in a search for a site's pages. Either then takes some tens of milliseconds.
MAX_NAMES = 5000

# Lines that wait for the log. A page with more missing files than this has one cause for them.
MAX_FAILURES = 100
