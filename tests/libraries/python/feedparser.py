# package: feedparser==6.0.14
# work: parse an RSS feed and its dates
# plugin: computing
# result: ["News", [2026, 3, 1, 9, 0]]
import feedparser

FEED = """<rss version="2.0"><channel><item>
<title>News</title><pubDate>Sun, 01 Mar 2026 10:00:00 +0100</pubDate>
</item></channel></rss>"""


def run(job):
    entry = feedparser.parse(FEED).entries[0]
    return [entry.title, entry.published_parsed[:5]]
