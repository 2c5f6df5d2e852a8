"""The kinds of the `registration` section."""

from twin.kinds import Kinds
from twin.registration import latency
from twin.registration.cnn.latency_presets import HostCpuLatency, LocalGpuLatency
from twin.registration.cnn.settings import CnnSettings
from twin.registration.ideal import IdealSettings
from twin.registration.iterative import IterativeSettings
from twin.registration.remote.network import NetworkLatency
from twin.registration.remote.settings import RemoteSettings
from twin.registration.settings import TABLE, RegistrationSettings
from twin.registration.simpleitk import SimpleITKSettings
from twin.registration.statistical import StatisticalSettings
from twin.registration.thesis import ThesisSubtractionSettings, ThesisTwoBranchSettings

TABLE.update(
    {
        "iterative": IterativeSettings,
        "simpleitk": SimpleITKSettings,
        "cnn": CnnSettings,
        "remote": RemoteSettings,
        "statistical": StatisticalSettings,
        "ideal": IdealSettings,
        "thesis-two-branch": ThesisTwoBranchSettings,
        "thesis-subtraction": ThesisSubtractionSettings,
    }
)
KINDS: Kinds[RegistrationSettings] = Kinds(RegistrationSettings, "iterative", TABLE)

latency.KINDS.table |= {
    "local-gpu": LocalGpuLatency,
    "host-cpu": HostCpuLatency,
    "network": NetworkLatency,
}
