"""The viewer for a policy that never looks: the same tools and geometry, with black frames."""

from PIL import Image

from overread.imaging.slices import SliceView, Window
from overread.suites.study.volumes.display import Display
from overread.suites.study.volumes.viewer import VolumeViewer


class _Undrawn(Display):
    def window(self, name: str) -> Window:
        return Window(1, 0)

    def tile(self, name: str, view: SliceView, overlay: tuple[str, float] | None = None) -> Image.Image:
        # A case that no agent can be shown must stay out of the floor, as it does out of the score.
        self.volume(name)
        return Image.new("RGB", (view.size, view.size))


class UndrawnViewer(VolumeViewer):
    display_type = _Undrawn
