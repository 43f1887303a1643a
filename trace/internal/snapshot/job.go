package snapshot

import (
	"regexp"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/trace/internal/snapshot/dump"
	"github.com/allocsim/allocsim/trace/model"
)

var (
	windowsPath = regexp.MustCompile(`^([A-Za-z]:[\\/]|\\\\)|\\site-packages\\`)
	rocmFrame   = regexp.MustCompile(`HIPCachingAllocator|c10::hip::|libamdhip|libtorch_hip|\.hip$|^/opt/rocm`)
)

// describeJob returns what the snapshot suggests of the job's software, and warns of unknown settings.
func describeJob(d *dump.Device, ascend bool, warn warnFunc) model.Job {
	stored := &d.Settings
	job := model.Job{Variable: stored.Variable, Settings: stored.Conf}
	for _, s := range job.Settings {
		if !torchconf.Knows(s.Key) {
			warn("The job set %.60q, which the model does not know. If it changes placement, a replay will differ from the run.", s.Key+":"+s.Value)
		}
	}
	// A string that is applied mid-run replaces the stored one, but leaves this setting as it was.
	if stored.Expandable && !slices.ContainsFunc(job.Settings, func(s model.Setting) bool { return s.Key == "expandable_segments" }) {
		job.Settings = append(job.Settings, model.Setting{Key: "expandable_segments", Value: "True"})
	}

	rocm := strings.Contains(stored.Variable, "HIP") || stored.HIPKeys
	for _, frame := range d.Frames {
		job.Windows = job.Windows || windowsPath.MatchString(frame.File)
		rocm = rocm || rocmFrame.MatchString(frame.File) || rocmFrame.MatchString(frame.Function)
	}
	switch {
	case ascend: // torch_npu writes an old layout in every release.
		job.Vendor = model.Huawei
		return job
	case stored.XPU:
		job.Vendor = model.Intel
	case rocm:
		job.Vendor = model.AMD
	}
	job.AtLeast, job.OlderThan = releaseOf(d)
	return job
}

// releaseOf brackets PyTorch's release by the keys that its snapshots gained over time. Where the
// release that added a key is in doubt, the bracket is the wider one.
func releaseOf(d *dump.Device) (atLeast, olderThan model.Version) {
	switch {
	case slices.ContainsFunc(d.Segments, func(s dump.Segment) bool { return s.OldFormat }):
		return model.Version{}, model.Version{2, 1}
	case d.NamesPools:
		return model.Version{2, 12}, model.Version{}
	case d.Settings.HasCaptureReuse:
		return model.Version{2, 9}, model.Version{}
	case d.Settings.Stored && d.HasAnnotations:
		return model.Version{2, 4}, model.Version{}
	case d.Settings.Stored:
		return model.Version{2, 1}, model.Version{2, 6}
	}
	return model.Version{}, model.Version{}
}
