from .attention import AttentionRNN as AttentionRNN
from .audiovisual import WordRecogniser as WordRecogniser
from .augment import Augment as Augment
from .convolutional import (
    Convolution as Convolution,
    bc_resnet as bc_resnet,
    ds_cnn as ds_cnn,
    res8 as res8,
)
from .keyword import (
    check_model as check_model,
    front_end as front_end,
    keyword_spotter as keyword_spotter,
    without_cnots as without_cnots,
)
from .reader import Reader as Reader
from .spotting import Spotting as Spotting
