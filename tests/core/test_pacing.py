import asyncio

import pytest

from omnigent.core.pacing import Pacer

NEVER = 3600


def test_blocks_run_one_by_one_in_arrival_order():
    pacer, seen = Pacer(max_hold=NEVER, max_wait=NEVER), []

    async def block(number):
        async with pacer.in_order():
            seen.append(number)
            await asyncio.sleep(0)
            seen.append(number)
            if number == 1:
                raise ValueError

    async def burst():
        await asyncio.gather(*map(block, range(3)), return_exceptions=True)

    asyncio.run(burst())

    assert seen == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(("max_hold", "max_wait"), [(0.01, NEVER), (NEVER, 0.01)])
def test_blocks_that_are_slow_do_not_block_the_others(max_hold, max_wait):
    pacer, all_inside = Pacer(max_hold, max_wait), asyncio.Barrier(5)

    async def block():
        async with pacer.in_order():
            return await all_inside.wait()

    async def burst():
        async with asyncio.timeout(30):
            return await asyncio.gather(*(block() for _ in range(5)))

    assert sorted(asyncio.run(burst())) == [0, 1, 2, 3, 4]
