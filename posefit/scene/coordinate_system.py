"""`CoordinateSystem`: a coordinate reference system, and the unit of its heights."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from posefit.runtime.arrays import Floats


@dataclass(frozen=True)
class CoordinateSystem:
    """Coordinates are in the order of GIS programs: easting or longitude, northing or latitude, height."""

    name: str
    crs: Any  # pyproj's, without its vertical part
    horizontal_unit: str
    vertical_unit: str
    metres_per_height: float  # negative for depths
    vertical_datum: str | None

    @classmethod
    def named(cls, name: str) -> Self:
        """Without a vertical unit, heights are metres if it is geographic, and else in the horizontal unit.

        Raises ValueError for a name that PROJ does not know, or a system of heights alone.
        """
        from pyproj import CRS  # slow to import
        from pyproj.exceptions import CRSError

        try:
            crs: Any = CRS(name)
        except CRSError as error:
            raise ValueError(error) from None
        horizontal, _, *vertical = crs.axis_info
        unit, metres = "metre", 1.0
        if vertical or not crs.is_geographic:
            axis = vertical[0] if vertical else horizontal
            unit = axis.unit_name
            metres = axis.unit_conversion_factor * (-1 if axis.direction == "down" else 1)
        datum = crs.sub_crs_list[-1].datum.name if crs.is_compound else None
        crs = crs if crs.is_geocentric else crs.to_2d()
        return cls(name, crs, horizontal.unit_name, unit, metres, None if datum == "unknown" else datum)

    def converted(self, coordinates: Floats, target: Self) -> Floats:
        """(n, 3) in `target`; infinite where there is no conversion. Heights change unit, but not datum."""
        from pyproj import Transformer
        from pyproj.exceptions import ProjError

        x, y, z = coordinates.T.tolist()
        heights = np.multiply(z, self.metres_per_height)
        if self.crs != target.crs:
            try:
                if self.crs.is_geocentric or target.crs.is_geocentric:
                    transformer = Transformer.from_crs(self.crs.to_3d(), target.crs.to_3d(), always_xy=True)
                    x, y, heights = transformer.transform(x, y, heights.tolist())
                else:
                    x, y = Transformer.from_crs(self.crs, target.crs, always_xy=True).transform(x, y)
            except ProjError:  # such as from a site's own grid
                return np.full(coordinates.shape, np.inf)
        return np.column_stack([x, y, np.divide(heights, target.metres_per_height)])

    def to_wgs84_near(self, x: float, y: float) -> Any:
        """A map's transformer to longitude and latitude, with one datum shift for the whole site.

        PROJ would choose a shift for each point, and so tear a site that lies across two shifts' areas.
        """
        from pyproj import Transformer

        transformer = Transformer.from_crs(self.crs, "EPSG:4326", always_xy=True)
        transformer.transform(x, y)
        return Transformer.from_pipeline(transformer.get_last_used_operation().definition)
