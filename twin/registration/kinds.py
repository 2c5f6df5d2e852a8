"""The kinds of the `registration` section."""

from twin.kinds import Kinds
from twin.registration import latency
from twin.registration.cnn.latency_presets import HostCpuLatency, LocalGpuLatency
from twin.registration.cnn.settings import CnnSettings
from twin.registration.ideal import IdealSettings
from twin.registration.iterative import IterativeSettings
from twin.registration.remote.settings import RemoteSettings
from twin.registration.settings import RegistrationSettings
from twin.registration.simpleitk import SimpleITKSettings
from twin.registration.statistical import StatisticalSettings
from twin.registration.thesis import ThesisSubtractionSettings, ThesisTwoBranchSettings

KINDS: Kinds[RegistrationSettings] = Kinds(
    RegistrationSettings,
    "iterative",
    {
        "iterative": IterativeSettings,
        "simpleitk": SimpleITKSettings,
        "statistical": StatisticalSettings,
        "ideal": IdealSettings,
        "thesis-two-branch": ThesisTwoBranchSettings,
        "thesis-subtraction": ThesisSubtractionSettings,
        "cnn": CnnSettings,
        "remote": RemoteSettings,
    },
)

latency.KINDS.table |= {"local-gpu": LocalGpuLatency, "host-cpu": HostCpuLatency}
