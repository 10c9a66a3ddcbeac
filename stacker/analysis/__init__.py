"""Questions about candidates: where they fail, which columns they use, whether an idea helps, and their code."""
