"""Which files are dotenv files or private keys. A site hides these as it hides dotfiles. No I/O.

A name alone often cannot tell: `server.pem` may be a certificate, `talk.key` a Keynote presentation, and
`studio.env` a texture for Babylon.js. For such names the content decides.
"""

import codecs
import re

from actors.static.media import UNKNOWN, media_type

# A key with its whole chain of certificates has less than a quarter of this size.
MAX_SECRET_BYTES = 64 * 1024

# Every other known type is a page, a script, an image or the like, whatever the file is called.
SUSPECT_TYPES = frozenset({UNKNOWN, *map(media_type, (".txt", ".json", ".gz", ".zip"))})
_COMPRESSED = re.compile(r"\.(?:gz|br|zst|xz|bz2|zip)$")
_BACKUP = re.compile(r"(?:~|\.(?:bak|backup|old|orig|save))$")

_KEY_NAME = re.compile(r"^id_(?:rsa|dsa|ecdsa|ed25519)(?!.*\.pub(?:\.|$))|\.(?:p12|pfx|jks|keystore|ppk)$")
_KEY_EXTENSIONS = (".key", ".pem", ".der", ".p8", ".pk8", ".asc", ".crt", ".cer")
_KEY_HEADER = re.compile(rb"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY|PuTTY-User-Key-File-")
_STARTS_WITH_KEY = re.compile(rb"(?:\s|#.*+)*+(?:%b)" % _KEY_HEADER.pattern)
# A manual may show a key as an example, but then the body is shortened or is a placeholder.
_KEY_WITH_BODY = re.compile(
    rb"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z -]++\s++(?:[\w-]++: .*+\s++){0,5}[A-Za-z0-9+/=]++\r?\n"
)
# In DER, a private key is a sequence that begins with a version. A public key or a certificate has none.
_DER_KEY = re.compile(rb"\x30(?:[\x00-\x7f]|\x81.|\x82..)\x02\x01[\x00\x01]", re.DOTALL)
# The key file of a Google Cloud or Firebase service account.
_JSON_KEY = re.compile(rb'"private_key"\s*:\s*"-----BEGIN ')
# Keynote's format is a ZIP archive.
_HARMLESS_KEY_FILE = re.compile(
    rb"\A(?:PK\x03\x04|ssh-|ecdsa-)|-----BEGIN [A-Z ]{0,20}(?:PUBLIC KEY|CERTIFICATE)"
)
# The player of an encrypted HLS video has to fetch a `.key` file of this size.
_VIDEO_KEY_BYTES = 16

_DOTENV_NAME = re.compile(r"(?<![a-z])(?:dot)?env(?:rc)?(?![a-z])")
_ASSIGNMENT = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*+(?:export )?[A-Za-z_][\w.-]*+[ \t]*+=", re.MULTILINE)
# Components, shaders and environment maps also have such lines, and pages load them.
_NOT_DOTENV = (".jsx", ".tsx", ".vue", ".svelte", ".glsl", ".frag", ".vert", ".wgsl", ".hdr")
_BABYLON_TEXTURE = b"\x86\x16\x87\x96\xf6\xd6\x96\x36"


def may_be_secret(path: str) -> bool:
    """False for most files of a site, which then need not be read."""
    return media_type(path) in SUSPECT_TYPES


def uncompressed_path(path: str) -> str:
    return _COMPRESSED.sub("", path)


def is_secret(path: str, size: int, content: bytes) -> bool:
    """`content` is the start of the file, up to `MAX_SECRET_BYTES`."""
    name = path.rpartition("/")[2].lower()
    original = _BACKUP.sub("", uncompressed_path(name))
    if not may_be_secret(original):
        return False
    if original.endswith(".env"):
        return not content.startswith(_BABYLON_TEXTURE)
    may_be_dotenv = _DOTENV_NAME.search(original) and not original.endswith(_NOT_DOTENV)
    if _KEY_NAME.search(original) or (may_be_dotenv and _assigns_variables(content)):
        return True
    if size > MAX_SECRET_BYTES:
        return False
    if not original.endswith(_KEY_EXTENSIONS):
        is_json_key = content.startswith(b"{") and _JSON_KEY.search(content)
        return bool(is_json_key or _STARTS_WITH_KEY.match(content) or _KEY_WITH_BODY.search(content))
    if _COMPRESSED.search(name) or _KEY_HEADER.search(content) or _DER_KEY.match(content):
        return True
    # Rails' `master.key` has no header, so a `.key` file is served only if it is known to be safe.
    return original.endswith(".key") and not (
        "pub" in original or size == _VIDEO_KEY_BYTES or _HARMLESS_KEY_FILE.search(content)
    )


def _assigns_variables(content: bytes) -> bool:
    if content.startswith(codecs.BOM_UTF16_LE):
        content = content.decode("utf-16", "replace").encode()
    # A binary file may contain such a line by chance.
    return b"\0" not in content and _ASSIGNMENT.search(content) is not None
