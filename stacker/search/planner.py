from stacker import blends
from stacker.search.portfolio import Shape, portfolio
from stacker.search.ranking import members
from stacker.training import Session, Spec
from stacker.training.blending import blend


def auto(session: Session, seconds: float, since: float | None) -> None:
    for member in portfolio(Shape.of(session.problem)):
        session.train(Spec.of(*member.build(1), session.seed), member.name)
    blend(session, blends.Linear(), members(session.store), "blend_linear")
