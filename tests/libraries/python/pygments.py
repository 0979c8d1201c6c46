# package: Pygments==2.21.1
# work: highlight SQL, with a lexer that is found by name
# plugin: computing
# result: "<span class=\"k\">SELECT</span>\n"
from pygments import highlight
from pygments.formatters import get_formatter_by_name
from pygments.lexers import get_lexer_by_name


def run(job):
    return highlight("SELECT", get_lexer_by_name("sql"), get_formatter_by_name("html", nowrap=True))
