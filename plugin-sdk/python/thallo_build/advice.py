"""What to use in place of what cannot run in a plugin."""

_POSTGRES = "Use pg8000, or `ctx.sql`"
_MYSQL = "Use PyMySQL, or `ctx.sql`"
_NUMBERS = "Use `math`, `statistics` and `array`, or do this work in a Rust plugin"
_TABLES = "Use `csv`, `sqlite3` or openpyxl"
_IMAGES = "Use pypng for PNG files, or a Rust plugin with the crate `image`"
_CIPHERS = "Use `hashlib`, `hmac` and `secrets`, or the pure Python packages rsa, ecdsa and pyaes"
_LOOP = "Use `asyncio`'s own loop, or a thread pool"

# Packages that do nothing without native code which the build cannot make. Unless a WASI wheel of one is installed,
# it is left out whole, so a library that can do without it behaves as if it were not installed.
PACKAGES = {
    "asyncpg": _POSTGRES,
    "cffi": "Use a package in pure Python, or one written in Rust",
    "confluent-kafka": "Use kafka-python",
    "cryptography": _CIPHERS,
    "duckdb": _TABLES,
    "gevent": _LOOP,
    "greenlet": _LOOP,
    "grpcio": "Use the service's HTTP API",
    "hiredis": "Use redis-py without it",
    "lxml": "Use `xml.etree.ElementTree`, or BeautifulSoup with `html.parser`",
    "matplotlib": "Use pygal, which draws SVG",
    "mysqlclient": _MYSQL,
    "numpy": _NUMBERS,
    "opencv-python": _IMAGES,
    "opencv-python-headless": _IMAGES,
    "pandas": _TABLES,
    "pillow": _IMAGES,
    "polars": _TABLES,
    "psutil": "A plugin cannot see the machine's processes",
    "psycopg": _POSTGRES,
    "psycopg-binary": _POSTGRES,
    "psycopg2": _POSTGRES,
    "psycopg2-binary": _POSTGRES,
    "pyarrow": _TABLES,
    "pycryptodome": _CIPHERS,
    "pycryptodomex": _CIPHERS,
    "pycurl": "Use requests or httpx",
    "pynacl": _CIPHERS,
    "regex": "Use `re`",
    "scikit-learn": _NUMBERS,
    "scipy": _NUMBERS,
    "ujson": "Use `json`",
    "uvloop": _LOOP,
}
_API = "Call its HTTP API with requests or httpx"
# Packages in pure Python that import one with native code.
DEPENDENTS = {
    "azure-storage-blob": _API,
    "dateparser": "Use python-dateutil",
    "google-auth": "Sign its token with the package rsa, and call the HTTP API with requests",
    "minio": "Use boto3",
    "pygithub": _API,
    "python-docx": "Fill a template's XML with `zipfile` and Jinja2",
    "reportlab": "Use fpdf2",
    "sendgrid": _API,
    "weasyprint": "Use fpdf2",
}
OTHER_DEPENDENTS = "Use another package, or do this work in a service that the plugin calls"
PACKAGE_OF_MODULE = {"PIL": "pillow", "cv2": "opencv-python", "sklearn": "scikit-learn", "MySQLdb": "mysqlclient"}
OTHER_PACKAGES = "Install a WASI wheel of it, or use a package in pure Python"

_NO_SYSTEM = "A plugin has no processes, users or terminal"
# The parts of the standard library that Python for WASI lacks, where there is more to say than that.
STANDARD_MODULES = {
    "_bz2": "Use `gzip` or `zlib`",
    "_lzma": "Use `gzip` or `zlib`",
    "_zstd": "Use `gzip` or `zlib`",
    "_ctypes": "A plugin cannot load the machine's libraries",
    "_multiprocessing": "Enqueue follow-ups to work in parallel",
    "_curses": _NO_SYSTEM,
    "grp": _NO_SYSTEM,
    "pwd": _NO_SYSTEM,
    "termios": _NO_SYSTEM,
}

# A project's own Python may have these, though 3.14 does not. Each with the package that brings it back.
REMOVED_MODULES = {
    **{
        name: f"standard-{name}"
        for name in [
            "aifc",
            "asynchat",
            "asyncore",
            "cgitb",
            "chunk",
            "imghdr",
            "imp",
            "mailcap",
            "nntplib",
            "pipes",
            "smtpd",
            "sndhdr",
            "sunau",
        ]
    },
    **{name: f"standard-{name}" for name in ("telnetlib", "uu", "xdrlib")},
    "cgi": "legacy-cgi",
    "distutils": "standard-distutils",
}
