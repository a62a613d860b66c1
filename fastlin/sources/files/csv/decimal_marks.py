"""The check that the files of one scan do not read the same number in two ways."""

from fastlin.errors import DataError, option


class DecimalMarks:
    """What each file has shown of its decimal mark. Only files with one separator are compared."""

    def __init__(self) -> None:
        self.with_commas: dict[str, str] = {}  # for each separator, the first such file
        self.with_unproven_points: dict[str, str] = {}

    def add(self, file: str, separator: str, decimal: str | None, assumed_point: bool) -> None:
        """Take a whole file's evidence, and refuse a point that another file puts in doubt."""
        if decimal == ",":
            self.with_commas.setdefault(separator, file)
        elif decimal is None and assumed_point:
            self.with_unproven_points.setdefault(separator, file)
        if separator in self.with_commas and separator in self.with_unproven_points:
            raise DataError(
                f"{self.with_unproven_points[separator]}: its points could be decimal marks or "
                f"thousands separators, and {self.with_commas[separator]} has decimal commas. "
                f"If the files agree, pass {option('decimal', ',')}. If not, scan them apart"
            )
