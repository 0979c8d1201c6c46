# package: rich==15.0.0
# work: render a table as text
# plugin: computing
# result: ["item", "total", "Tea", "9.50"]
from rich.console import Console
from rich.table import Table


def run(job):
    table, console = Table("item", "total", box=None), Console()
    table.add_row("Tea", "9.50")
    with console.capture() as capture:
        console.print(table)
    return capture.get().split()
