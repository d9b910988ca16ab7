from .audiovisual import talkers as talkers
from .cache import cached as cached
from .commands import (
    labelled_clips as labelled_clips,
    load_clip as load_clip,
    spectrograms as spectrograms,
    speech_commands as speech_commands,
)
from .corpus import Corpus as Corpus
from .examples import Arrays as Arrays, resplit as resplit
from .faces import photograph as photograph, talking_face as talking_face
from .features import (
    filterbanks as filterbanks,
    mel_spectrogram as mel_spectrogram,
    to_sound as to_sound,
)
from .folders import SAMPLE as SAMPLE, labelled_folder as labelled_folder
from .mixing import load_noises as load_noises, synthetic_noises as synthetic_noises
from .photographs import portraits as portraits
from .word_clips import SNRS_DB as SNRS_DB, WordClips as WordClips
