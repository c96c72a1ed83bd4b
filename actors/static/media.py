"""Media types by extension. We have our own table, because the system's may map `.js` to text/plain."""

_TEXT = {
    "application/json": "json map",
    "application/ld+json": "jsonld",
    "application/manifest+json": "webmanifest",
    "application/yaml": "yaml yml",
    "text/calendar": "ics",
    "text/css": "css",
    "text/csv": "csv",
    "text/html": "html htm",
    "text/javascript": "js mjs cjs",
    "text/markdown": "md markdown",
    "text/plain": "txt log",
    "text/vtt": "vtt",
}
# XML declares its own encoding, and a charset in the header would override that.
_OTHER = {
    "application/atom+xml": "atom",
    "application/dash+xml": "mpd",
    "application/epub+zip": "epub",
    "application/gzip": "gz tgz",
    "application/pdf": "pdf",
    "application/rss+xml": "rss",
    "application/vnd.apple.mpegurl": "m3u8",
    "application/vnd.ms-fontobject": "eot",
    "application/wasm": "wasm",
    "application/x-tar": "tar",
    "application/xhtml+xml": "xhtml",
    "application/xml": "xml xsl xslt",
    "application/zip": "zip",
    "audio/aac": "aac",
    "audio/flac": "flac",
    "audio/midi": "mid midi",
    "audio/mp4": "m4a",
    "audio/mpeg": "mp3",
    "audio/ogg": "ogg oga opus",
    "audio/wav": "wav",
    "audio/webm": "weba",
    "font/collection": "ttc",
    "font/otf": "otf",
    "font/ttf": "ttf",
    "font/woff": "woff",
    "font/woff2": "woff2",
    "image/apng": "apng",
    "image/avif": "avif",
    "image/bmp": "bmp",
    "image/gif": "gif",
    "image/heic": "heic",
    "image/jpeg": "jpg jpeg",
    "image/jxl": "jxl",
    "image/png": "png",
    "image/svg+xml": "svg",
    "image/tiff": "tif tiff",
    "image/webp": "webp",
    "image/x-icon": "ico",
    "model/gltf+json": "gltf",
    "model/gltf-binary": "glb",
    "video/iso.segment": "m4s",
    "video/mp2t": "ts",
    "video/mp4": "mp4 m4v",
    "video/mpeg": "mpg mpeg",
    "video/ogg": "ogv",
    "video/quicktime": "mov",
    "video/webm": "webm",
    "video/x-matroska": "mkv",
}
_TYPES = {
    extension: (media_type + parameter).encode()
    for table, parameter in ((_TEXT, "; charset=utf-8"), (_OTHER, ""))
    for media_type, extensions in table.items()
    for extension in extensions.split()
}
UNKNOWN = b"application/octet-stream"
HTML, CSS, PLAIN_TEXT = _TYPES["html"], _TYPES["css"], _TYPES["txt"]
# A file of these types may be plain text that a browser would download or garble. `.ts` is TypeScript too.
MAY_BE_TEXT = frozenset({UNKNOWN, *(_TYPES[extension] for extension in ("csv", "md", "ts", "txt", "yaml"))})
# Codings and the suffixes of their files, with the better compression first.
CODINGS = ((b"br", ".br"), (b"gzip", ".gz"))
COPY_SUFFIXES = tuple(suffix for _, suffix in CODINGS)
_BUILD_FILES = (".js", ".mjs", ".css", ".wasm", ".data", ".symbols.json")


def media_type(path: str) -> bytes:
    _, dot, extension = path.rpartition(".")
    return _TYPES.get(extension.lower(), UNKNOWN) if dot else UNKNOWN


def compressed_build_file(path: str) -> tuple[str, bytes] | None:
    """For a file such as `game.wasm.gz`: its uncompressed name, and its coding.

    A game's loader requests such a file, and expects the browser to decompress it. Other compressed files,
    such as `a.tar.gz` or `rows.json.gz`, are sent unchanged, because a person or a script decompresses them.
    """
    for coding, suffix in CODINGS:
        if path.endswith(suffix) and (inner := path.removesuffix(suffix)).endswith(_BUILD_FILES):
            return inner, coding
    return None
