"""Images: folders of files, arrays, and the layouts that well-known data sets come in."""

from mcm.kinds.images import applying, crops, layouts, loading, tasks
from mcm.kinds.images.format import ImageFormat
from mcm.kinds.kind import Kind, ladder_of

KIND = Kind(
    format=ImageFormat,
    name="images",
    item="image",
    ladder=ladder_of(__name__),
    load_sides=loading.load_sides,
    content="image",
    convert=applying.convert,
    options=loading.ImageOptions,
    apply_options=("skip_bad_files",),
    output_suffix=".png",
    suffix_for=applying.suffix,
    # N x H x W is also how sets come, but no image is under 8 pixels across.
    takes_shape=lambda shape: len(shape) > 3 or (len(shape) == 3 and min(shape[1:]) >= 8),
    takes_path=loading.takes_path,
    tasks=tasks.TASKS,
    load_root=loading.load_root,
    presets=layouts.PRESETS,
    as_native=crops.as_native,
    has_full_ladder=True,
)
