package xla

import (
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/policies/internal/cudaasync"
)

// Tuning lists what JAX's environment variables can change.
func (o Options) Tuning() api.Tuning {
	const preallocate = "XLA_PYTHON_CLIENT_PREALLOCATE"
	growing := api.Alternative{Line: preallocate + "=false", Settings: []api.Setting{{Key: "preallocate", Value: false}}}
	return api.Tuning{
		Groups: [][]api.Alternative{
			{{Line: preallocate + "=true"}},
			{growing},
			{{
				Line:     preallocate + "=true XLA_FLAGS=--xla_gpu_enable_allocator_spatial_partitioning=false",
				Settings: []api.Setting{{Key: "spatial_partitioning", Value: false}},
			}},
			{{Line: "XLA_PYTHON_CLIENT_ALLOCATOR=platform", Policy: "direct"}},
			{{Line: "XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async", Policy: cudaasync.Name}},
		},
		Popular:    []api.Alternative{growing},
		Keep:       []api.Setting{{Key: "mem_fraction", Value: o.MemFraction}},
		LiftLimit:  []api.Setting{{Key: "mem_fraction"}},
		RaiseLimit: "raise XLA_CLIENT_MEM_FRACTION",
	}
}
