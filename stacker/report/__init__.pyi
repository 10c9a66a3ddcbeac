from .catalogue import PLOTS as PLOTS
from .catalogue import plot as plot
from .page import write_report as write_report
from .snippets import candidate_html as candidate_html
from .snippets import competition_html as competition_html
