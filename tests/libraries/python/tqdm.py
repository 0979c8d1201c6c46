# package: tqdm==4.70.2
# work: show a loop's progress
# plugin: computing
# result: [4950, true]
import io

from tqdm import tqdm


def run(job):
    file = io.StringIO()
    return [sum(tqdm(range(100), file=file)), "100/100" in file.getvalue()]
