"""The ranges that several agents' settings share."""

from typing import Annotated

from pydantic import Field

Width = Annotated[int, Field(ge=1, le=8192)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
