"""What planning knows of a data set, and the named ones, which declare it."""

from dataclasses import dataclass

# In a folder of decoded data sets: what marks one as whole, and the lock for writing any.
DATA_INFO = "info.json"
DATA_LOCK = "decoding.lock"


@dataclass(frozen=True)
class DataInfo:
    fingerprint: str  # stands for the content in every key
    classes: tuple[str, ...]
    shape: tuple[int, int, int]  # height, width, channels; a signal is one value wide
    train_size: int  # after the validation split is taken out
    training: str  # the fingerprint of all but the test split

    @property
    def side(self) -> int:
        return min(self.shape[:2])


# The data set's own twenty coarse classes, each with its five fine ones.
CIFAR100_GROUPS = {
    "aquatic mammals": "beaver dolphin otter seal whale",
    "fish": "aquarium_fish flatfish ray shark trout",
    "flowers": "orchid poppy rose sunflower tulip",
    "food containers": "bottle bowl can cup plate",
    "fruit and vegetables": "apple mushroom orange pear sweet_pepper",
    "household electrical devices": "clock keyboard lamp telephone television",
    "household furniture": "bed chair couch table wardrobe",
    "insects": "bee beetle butterfly caterpillar cockroach",
    "large carnivores": "bear leopard lion tiger wolf",
    "large man-made outdoor things": "bridge castle house road skyscraper",
    "large natural outdoor scenes": "cloud forest mountain plain sea",
    "large omnivores and herbivores": "camel cattle chimpanzee elephant kangaroo",
    "medium-sized mammals": "fox porcupine possum raccoon skunk",
    "non-insect invertebrates": "crab lobster snail spider worm",
    "people": "baby boy girl man woman",
    "reptiles": "crocodile dinosaur lizard snake turtle",
    "small mammals": "hamster mouse rabbit shrew squirrel",
    "trees": "maple_tree oak_tree palm_tree pine_tree willow_tree",
    "vehicles 1": "bicycle bus motorcycle pickup_truck train",
    "vehicles 2": "lawn_mower rocket streetcar tank tractor",
}
_CIFAR100_CLASSES = tuple(sorted(" ".join(CIFAR100_GROUPS.values()).split()))

_DIGITS = tuple("0123456789")
_FASHION = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"
_CIFAR10 = "airplane,automobile,bird,cat,deer,dog,frog,horse,ship,truck"
_ACTIVITIES = "walking,walking upstairs,walking downstairs,sitting,standing,laying"

# Blank names come with the download, and there the training split's size is near enough to plan by.
NAMED_DATASETS = {
    name: DataInfo(f"{name}-1", tuple(classes), shape, train_size, f"{name}-1")
    for name, classes, shape, train_size in (
        ("digits", _DIGITS, (8, 8, 1), 1154),
        ("mnist", _DIGITS, (28, 28, 1), 48_000),
        ("fashion-mnist", _FASHION.split(","), (28, 28, 1), 48_000),
        ("cifar10", _CIFAR10.split(","), (32, 32, 3), 40_000),
        ("cifar100", _CIFAR100_CLASSES, (32, 32, 3), 40_000),
        ("caltech101", [""] * 101, (64, 64, 3), 5_600),
        ("caltech256", [""] * 256, (64, 64, 3), 19_100),
        ("tiny-imagenet", [""] * 200, (64, 64, 3), 80_000),
        ("uci-har", _ACTIVITIES.split(","), (128, 1, 9), 5_900),
    )
}
