"""Views that show the target exactly as prediction does, so that their features can be shared."""

import itertools
import math
from collections.abc import Iterator

from tada_jax.console import log
from tada_jax.data import parallel, tiles
from tada_jax.data.examples import shuffled
from tada_jax.sampling.views import SHARES, Order, View, Viewer
from tada_jax.task.shots import Shot
from tada_jax.taxonomy import UNLABELLED

MOST_SHOT_CELLS = 400_000  # about 1.5 GB of DINOv2-small's features


class TileViewer(Viewer):
    """Each image's tiles, once and unchanged. More shots leave the earlier views as they were."""

    def views(self, stream: str) -> tuple[int, Iterator[View]]:
        if stream == "source":
            return super().views(stream)
        orders = self._marked() if stream == "shots" else self._unmarked()
        self.cache.build([entry for order in orders for entry in (order.image, *order.labels)])
        count = len(orders) * len(self._tiles(self.sampling.target_size[::-1])[1])
        return count, itertools.chain.from_iterable(parallel.ahead(self._cut_up, orders))

    def _marked(self) -> list[Order]:
        """All the images with a shot. If they are too many, the classes take turns."""
        of_class: dict[int, list[Shot]] = {}
        for shot in shuffled(self.inventory.shots, self.seed, lambda shot: shot.example.name):
            of_class.setdefault(shot.focus, []).append(shot)
        turns = filter(
            None, itertools.chain.from_iterable(itertools.zip_longest(*of_class.values()))
        )
        queue = list({shot.example.image: shot for shot in turns}.values())
        most = max(len(of_class), self._images_in(max(self.cells, MOST_SHOT_CELLS)))
        if len(queue) > most:
            log.warning(
                f"only {most} of the {len(queue)} images with shots are used. Raise data.cells."
            )
        return [self._of_shot(shot, 0) for shot in queue[:most]]

    def _unmarked(self) -> list[Order]:
        """Images without a shot come first."""
        pool = shuffled(self.inventory.target, self.seed, lambda example: example.name)
        pool.sort(key=lambda example: example.image in self._shots_by_image)
        chosen = pool[: self._images_in(SHARES["target"] * self.cells)]
        images = self.cache.images(chosen, self.sampling.target_size)
        return [Order(image, (), UNLABELLED, 0, self._none_complete) for image in images]

    def _cut_up(self, order: Order) -> list[View]:
        image, labels = order.load()
        (height, width), windows = self._tiles(labels.shape)
        whole = order.view(image, labels, (width, height))
        if len(windows) == 1 and min(height, width) > self.crop:
            return [whole._replace(shown=image)]
        return [View(whole.image[cut], whole.labels[cut], whole.complete) for cut in windows]

    def _tiles(self, shape: tuple[int, ...]) -> tuple[list[int], list[tuple[slice, ...]]]:
        """The shape in whole cells, and its tiles. Each holds a crop at the least."""
        least, stride = self.crop // self.stride, self.stride
        grid = [max(least, cells) for cells in tiles.tile_shape(shape, 0, stride)]
        tile = [max(least, cells) for cells in tiles.tile_shape(shape, self.tile, stride)]
        spans = (
            [
                slice(start * stride, (start + own) * stride)
                for start in tiles.starts(cells, own, self.tile, stride)
            ]
            for cells, own in zip(grid, tile)
        )
        return [cells * stride for cells in grid], list(itertools.product(*spans))

    def _images_in(self, cells: float) -> int:
        return max(1, round(cells * self.stride**2 / math.prod(self.sampling.target_size)))
