# package: asyncio concurrent.futures
# work: a task group, a timeout, `to_thread` and a thread pool's `map`
# plugin: standard
# result: {"order": [1, 2], "late": true, "sum": 6, "squares": [0, 1, 4]}
import asyncio
from concurrent.futures import ThreadPoolExecutor


async def run(job):
    order, first_done = [], asyncio.Event()

    async def second():
        await first_done.wait()
        order.append(2)

    async def first():
        await asyncio.sleep(0.01)
        order.append(1)
        first_done.set()

    async with asyncio.TaskGroup() as group:
        group.create_task(second())
        group.create_task(first())
    try:
        late = await asyncio.wait_for(asyncio.sleep(60, False), 0.01)
    except TimeoutError:
        late = True
    with ThreadPoolExecutor(4) as pool:
        squares = list(pool.map(lambda n: n * n, range(3)))
    return {"order": order, "late": late, "sum": await asyncio.to_thread(sum, [1, 2, 3]), "squares": squares}
