"""What planning knows of a data set, and the named ones, which declare it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DataInfo:
    fingerprint: str  # stands for the content in every key
    classes: tuple[str, ...]
    shape: tuple[int, int, int]  # height, width, channels
    train_size: int  # after the validation split is taken out

    @property
    def side(self) -> int:
        return min(self.shape[:2])


_CIFAR100_CLASSES = """
    apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus
    butterfly camel can castle caterpillar cattle chair chimpanzee clock cloud cockroach couch
    crab crocodile cup dinosaur dolphin elephant flatfish forest fox girl hamster house kangaroo
    keyboard lamp lawn_mower leopard lion lizard lobster man maple_tree motorcycle mountain
    mouse mushroom oak_tree orange orchid otter palm_tree pear pickup_truck pine_tree plain
    plate poppy porcupine possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk
    skyscraper snail snake spider squirrel streetcar sunflower sweet_pepper table tank telephone
    television tiger tractor train trout tulip turtle wardrobe whale willow_tree wolf woman worm
"""

NAMED_DATASETS = {
    "digits": DataInfo("digits-1", tuple("0123456789"), (8, 8, 1), 1154),
    "cifar100": DataInfo("cifar100-1", tuple(_CIFAR100_CLASSES.split()), (32, 32, 3), 40_000),
}
