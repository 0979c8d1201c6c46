# package: Markdown==3.11.5
# work: render with an extension that is found by its entry point
# plugin: computing
# result: "<h1 id=\"cafe\">Café</h1>"
import markdown


def run(job):
    return markdown.markdown("# Café", extensions=["toc"])
