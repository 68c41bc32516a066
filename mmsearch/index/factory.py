"""FAISS factory strings from users."""

from mmsearch.errors import InputError


def check_factory(factory: object, dimension: int) -> None:
    """Refuse a string that FAISS cannot build."""
    import faiss

    try:
        faiss.index_factory(dimension + 64 - dimension % 64, factory, faiss.METRIC_INNER_PRODUCT)
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"index={factory!r} is not a FAISS factory string, such as 'IVF1024,SQ8'. "
            "Correct it, or leave index= out."
        ) from error
