"""Translate other programs' models, and check each translation against that program's predictions."""
