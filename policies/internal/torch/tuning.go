package torch

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/torchconf"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/policies/internal/cudaasync"
	"github.com/allocsim/allocsim/trace/model"
)

const (
	expandableKey = "expandable_segments"
	maxSplitKey   = "max_split_size_mb"
	nonSplitKey   = "max_non_split_rounding_mb"
	divisionsKey  = "roundup_power2_divisions"
	gcKey         = "garbage_collection_threshold"
	fractionKey   = "per_process_memory_fraction"

	cudaVariable    = "PYTORCH_CUDA_ALLOC_CONF"
	hipVariable     = "PYTORCH_HIP_ALLOC_CONF"
	generalVariable = "PYTORCH_ALLOC_CONF"
)

// firstRelease has the keys that some releases in use lack. PyTorch refuses to start with an unknown key.
var firstRelease = map[string]model.Version{expandableKey: {2, 1}, nonSplitKey: {2, 6}}

// firstWithVariable is the first release that reads any setting.
var firstWithVariable = model.Version{1, 10}

// Tuning lists the settings of PyTorch's variable that are worth trying.
func (o Options) Tuning(job model.Job) api.Tuning {
	own := map[model.Vendor]string{model.AMD: hipVariable, model.Intel: generalVariable}[job.Vendor]
	d := newDeployment(job, cmp.Or(job.Variable, own, cudaVariable), &defaults, &o)
	t := d.tuning()
	switch {
	case job.Variable == "":
		t.Note = "If the job sets the variable already, add its keys to the line."
	case len(d.items) > 0 || d.variable == hipVariable:
		t.Note = fmt.Sprintf("PyTorch reads only the first of %s, %s and %s that is set, so keep all keys in this one.",
			cudaVariable, hipVariable, generalVariable)
	}
	if job.Vendor == "" && !d.olderThan(model.Version{2, 0}) { // The model of this backend is of NVIDIA's driver.
		async := model.Setting{Key: "backend", Value: asyncBackend}
		alternative := api.Alternative{
			Line: d.line([]model.Setting{async}), Name: spell(async), Policy: cudaasync.Name, NeedsOwnSegments: true, Chancy: true,
		}
		if o.Fraction < 1 {
			alternative.Settings = []api.Setting{{Key: fractionKey, Value: o.Fraction}}
		}
		if job.AtLeast == (model.Version{}) {
			alternative.Note = "It needs PyTorch 2.0 or later."
		}
		t.Groups = append(t.Groups, []api.Alternative{alternative})
	}
	return t
}

// Tuning lists the same settings for PYTORCH_NPU_ALLOC_CONF.
func (o NPUOptions) Tuning(job model.Job) api.Tuning {
	npuDefaults := NPU.Defaults
	t := newDeployment(job, "PYTORCH_NPU_ALLOC_CONF", &npuDefaults, &o).tuning()
	t.Note = "The line replaces the whole variable, so add any keys of your own. torch_npu refuses to start if " + generalVariable + " is set too."
	return t
}

// deployment writes the lines for one job.
type deployment struct {
	job      model.Job
	variable string
	// items are what the job's variable holds.
	items []model.Setting
}

// newDeployment takes the keys that decide placement from the options, which are what is replayed,
// and every other key from the job's own string.
func newDeployment(job model.Job, variable string, defaultOptions, ownOptions any) deployment {
	d, fields := deployment{job: job, variable: variable}, options.Describe(defaultOptions)
	for _, s := range job.Settings {
		overruled := func(f options.Field) bool { return f.Key == s.Key && !strings.EqualFold(f.Text, s.Value) }
		if s.Key == fractionKey || !slices.ContainsFunc(fields, overruled) {
			d.items = append(d.items, s)
		}
	}
	for _, s := range options.Changed(fields, options.Describe(ownOptions)) {
		if !modelOnly[s.Key] {
			d.items = slices.DeleteFunc(d.items, func(item model.Setting) bool { return item.Key == s.Key })
			d.items = append(d.items, model.Setting{Key: s.Key, Value: properSpelling(s)})
		}
	}
	return d
}

func (d deployment) tuning() api.Tuning {
	expandable := api.Setting{Key: expandableKey, Value: true}
	nonSplit := api.Setting{Key: nonSplitKey, Value: 256}
	vary := func(setting func(int) api.Setting, numbers ...int) (group [][]api.Setting) {
		for _, n := range numbers {
			group = append(group, []api.Setting{setting(n)})
		}
		return group
	}
	t := api.Tuning{
		Popular:   d.alternatives([][]api.Setting{{maxSplit(128)}, {expandable}}, false),
		LiftLimit: []api.Setting{{Key: fractionKey}}, RaiseLimit: "raise the memory fraction",
	}
	for _, group := range [][][]api.Setting{
		{{expandable}},
		{{}},
		vary(maxSplit, 512, 256, 1024, 128, 2048, 64, 32),
		vary(divisions, 4, 8, 2, 16),
		{{collect(0.8)}, {collect(0.6)}},
		{{maxSplit(512), divisions(4)}, {maxSplit(128), divisions(4)}},
		{{maxSplit(256), nonSplit}, {maxSplit(64), nonSplit}},
		{{maxSplit(512), collect(0.6)}, {maxSplit(128), collect(0.6)}},
		{{expandable, divisions(16)}, {expandable, divisions(4)}},
	} {
		// The job's own keys may be what hurts, so each group is also tried without them.
		for _, alone := range []bool{false, true} {
			if found := d.alternatives(group, alone); len(found) > 0 {
				t.Groups = append(t.Groups, found)
			}
		}
	}
	return t
}

func maxSplit(mb int) api.Setting       { return api.Setting{Key: maxSplitKey, Value: mb} }
func collect(share float64) api.Setting { return api.Setting{Key: gcKey, Value: share} }

func divisions(count int) api.Setting {
	all := torchconf.Divisions(slices.Repeat([]uint32{uint32(count)}, len(torchconf.Divisions{})))
	return api.Setting{Key: divisionsKey, Value: all}
}

// alternatives returns those of a group that the job can have. If they are to stand alone, each takes
// the place of the job's own choice among the keys that are searched.
func (d deployment) alternatives(group [][]api.Setting, alone bool) (found []api.Alternative) {
	for _, settings := range group {
		var dropped []string
		for _, item := range d.items {
			searched := slices.Contains([]string{expandableKey, maxSplitKey, nonSplitKey, divisionsKey, gcKey}, item.Key)
			if alone && searched && item.Value != "False" && !sets(settings, item.Key) {
				dropped = append(dropped, item.Key)
			}
		}
		if changes := len(dropped) > 0 || !alone && len(settings) > 0; changes && !slices.ContainsFunc(settings, d.lacks) {
			found = append(found, d.alternative(settings, dropped))
		}
	}
	return found
}

func sets(settings []api.Setting, key string) bool {
	return slices.ContainsFunc(settings, func(s api.Setting) bool { return s.Key == key })
}

// lacks reports whether the job's allocator is known not to have a setting. XPU's has no oversize
// rule, rounding or garbage collection.
func (d deployment) lacks(s api.Setting) bool {
	return d.job.Vendor == model.Intel && s.Key != expandableKey || d.olderThan(cmp.Or(firstRelease[s.Key], firstWithVariable))
}

func (d deployment) olderThan(release model.Version) bool {
	return d.job.OlderThan != model.Version{} && slices.Compare(d.job.OlderThan[:], release[:]) <= 0
}

func (d deployment) alternative(settings []api.Setting, dropped []string) api.Alternative {
	expands := sets(settings, expandableKey)
	a := api.Alternative{
		Settings: slices.Clone(settings), NeedsLimit: sets(settings, gcKey), NeedsOwnSegments: expands,
		Chancy: sets(settings, gcKey) || sets(settings, divisionsKey),
	}
	var notes []string
	var changed []model.Setting
	for _, s := range settings {
		if all, ok := s.Value.(torchconf.Divisions); ok {
			s.Value = all[0]
		}
		changed = append(changed, model.Setting{Key: s.Key, Value: properSpelling(options.Setting{Key: s.Key, Value: fmt.Sprint(s.Value)})})
		if first := firstRelease[s.Key]; slices.Compare(d.job.AtLeast[:], first[:]) < 0 {
			notes = append(notes, fmt.Sprintf("It needs PyTorch %d.%d or later.", first[0], first[1]))
		}
	}
	switch {
	case expands && d.job.Windows:
		a.Unlikely, notes = true, append(notes, "The job seems to run on Windows, where PyTorch ignores expandable segments.")
	case expands && d.job.Vendor == model.AMD:
		a.Unlikely, notes = true, append(notes, "The job seems to run on ROCm, where PyTorch ignores expandable segments before ROCm 7.0.")
	}
	for _, key := range dropped {
		a.Settings = append(a.Settings, api.Setting{Key: key})
	}
	if len(dropped) > 0 {
		notes = append(notes, "It leaves out the job's "+strings.Join(dropped, " and ")+" on purpose.")
	}
	a.Line, a.Name, a.Note = d.line(changed, dropped...), spell(changed...), strings.Join(notes, " ")
	return a
}

var plainWord = regexp.MustCompile(`^[\w:,.]*$`)

// line returns the assignment for a POSIX shell: the changes, then the job's other keys.
func (d deployment) line(changed []model.Setting, dropped ...string) string {
	items := slices.Clone(changed)
	for _, item := range d.items {
		if !slices.Contains(dropped, item.Key) && !slices.ContainsFunc(changed, func(s model.Setting) bool { return s.Key == item.Key }) {
			items = append(items, item)
		}
	}
	value := spell(items...)
	if !plainWord.MatchString(value) {
		value = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
	}
	return d.variable + "=" + value
}

func spell(items ...model.Setting) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = item.Key + ":" + item.Value
	}
	return strings.Join(words, ",")
}
