# package: pygal==3.1.3
# work: draw a bar chart as SVG
# plugin: computing
# result: true
import pygal


def run(job):
    chart = pygal.Bar(title=job["id"])
    chart.add("orders", [3, 5, 2])
    return f"<title>{job['id']}</title>" in chart.render(is_unicode=True)
