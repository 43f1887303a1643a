package rmm

import (
	"fmt"

	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/policies/internal/cudaasync"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Tuning lists the first regions that are worth trying. Regions never join, so the best pool is one
// region as large as its maximum; the next best starts empty, with no small region to go to waste.
func (o Options) Tuning(model.Job) api.Tuning {
	starting := func(size units.Bytes) []api.Alternative {
		line := fmt.Sprintf("rmm.reinitialize(pool_allocator=True, initial_pool_size=%d", int64(size))
		if o.MaximumSize > 0 {
			line += fmt.Sprintf(", maximum_pool_size=%d", int64(o.MaximumSize))
		}
		return []api.Alternative{{Line: line + ")", Settings: []api.Setting{{Key: "initial_size", Value: size}}}}
	}
	tuning := api.Tuning{
		Groups:     [][]api.Alternative{starting(0)},
		LiftLimit:  []api.Setting{{Key: "maximum_size"}},
		RaiseLimit: "raise maximum_pool_size",
	}
	if o.MaximumSize > 0 {
		tuning.Groups = append(tuning.Groups, starting(o.MaximumSize))
	}
	async := api.Alternative{Line: "rmm.mr.set_current_device_resource(rmm.mr.CudaAsyncMemoryResource())", Policy: cudaasync.Name}
	tuning.Groups = append(tuning.Groups, []api.Alternative{async})
	return tuning
}
