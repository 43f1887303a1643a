package scenarios

import (
	"reflect"

	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/scenarios/internal/sweep"
	"github.com/allocsim/allocsim/serving"
	"github.com/allocsim/allocsim/sim/result"
)

// KVQuestion asks how one log of requests fares in every combination of some KV caches. An empty list
// leaves the choice to package serving; without Pools, the sizes are those of [serving.PoolSizes].
type KVQuestion struct {
	// Traffic was read from Path or, if that is empty, is from [serving.Generate].
	Traffic *serving.Traffic
	Path    string
	// Models names config.json files, and Hardware shipped profiles or files.
	Models, Hardware []string
	// Settings must be every combination of some values for each setting, as a scenario's are.
	Settings []serving.Settings
	Pools    []serving.Pool
	Policies []serving.Policy
	// Command is what the report gives as the way to run it again.
	Command string
}

// CompareKV makes an experiment of a question. Each of its rows has its figures in [result.Run.KV].
func CompareKV(q KVQuestion, opts Options) (*Experiment, error) {
	if q.Traffic == nil {
		return nil, hint.Usagef("a comparison of KV caches needs traffic")
	}
	source := sweep.Source{Path: q.Path}
	if q.Path == "" {
		source.Generator = q.Traffic.Name
	}
	kv := &sweep.KVGrid{Settings: q.Settings, Pools: q.Pools, Policies: q.Policies, First: q.Traffic}
	for _, path := range q.Models {
		model, err := serving.OpenModel(path)
		if err != nil {
			return nil, err
		}
		kv.Models = append(kv.Models, model)
	}
	grid := &sweep.Grid{Name: "kv " + q.Traffic.Name, Sources: []sweep.Source{source}, KV: kv}
	about := &result.About{Title: "KV cache for " + q.Traffic.Name, Command: q.Command}
	return resolve(&Experiment{Options: opts, grid: grid, about: about}, Overrides{Hardware: q.Hardware})
}

// applyKV replaces the sizes of a grid of KV caches, and refuses the overrides that concern traces.
func (o Overrides) applyKV(kv *sweep.KVGrid) error {
	var pools []serving.Pool
	for _, capacity := range o.Capacities {
		if capacity.Size == 0 {
			return hint.Usagef("for a KV cache, %s is a size", hint.Capacity)
		}
		pools = append(pools, serving.Pool{Bytes: capacity.Size})
	}
	replace(&kv.Pools, pools)
	if o.Hardware, o.Capacities = nil, nil; !reflect.ValueOf(o).IsZero() {
		return hint.Usagef("in a scenario of requests only %s and %s can be replaced; change the rest in its file", hint.Hardware, hint.Capacity)
	}
	return nil
}
