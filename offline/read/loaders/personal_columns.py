"""Finds the columns of a users file that identify a person, or that cannot generalise."""

import re

import numpy as np

from ..attributes import NEAR_UNIQUE_SHARE
from ..column_names import CODE_NAME, name_key
from ..parsed import Column, Feature, present
from .private_columns import CONTACT, EMAIL, MIN_EMAIL_SHARE, PERSON, PERSON_NAME

_PERSONAL_NAME = re.compile(
    f"({PERSON}|member|client|contact|billing|shipping|delivery|default|home|work|primary)?"
    f"({PERSON_NAME}|(nick|middle|fore)name|{CONTACT}|(street|postal|ip)?address(line)?[123]?"
    "|zipcode|(mobile|cell)(phone|number)|phoneno|tel|fax|ip|password(hash)?|ssn|iban"
    "|dob|dateofbirth|birth(date|day))"
)
# Whole numbers of this size that no two users share are phone or account numbers, not amounts.
_MIN_CODE_NUMBER = 1e6


def is_personal_name(name: str) -> bool:
    return bool(_PERSONAL_NAME.fullmatch(name_key(name)))


def reason_to_drop(name: str, feature: Feature) -> str | None:
    """Why an attribute's values are of no use or must not be kept, if that is so."""
    filled = present(feature)
    values = (feature.codes if isinstance(feature, Column) else feature)[filled]
    distinct = len(np.unique(values))
    if not distinct:
        return "is empty"
    if distinct == 1 and filled.all():
        return "is the same for all"
    if isinstance(feature, Column):
        if sum(bool(EMAIL.fullmatch(text)) for text in feature.values) > MIN_EMAIL_SHARE * distinct:
            return "holds e-mail addresses"
    elif not CODE_NAME.search(name) and (np.median(values) < _MIN_CODE_NUMBER or any(values % 1)):
        return None
    return "is nearly unique" if distinct > NEAR_UNIQUE_SHARE * len(values) else None
