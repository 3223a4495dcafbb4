from .chips import write_chip_report as write_chip_report
from .evaluation import evaluation_figure as evaluation_figure
from .evaluation import write_evaluation_report as write_evaluation_report
from .survey import result_paths as result_paths
from .survey import survey_report as survey_report
from .survey import write_results as write_results
