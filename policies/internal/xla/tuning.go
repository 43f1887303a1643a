package xla

import (
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/policies/internal/cudaasync"
	"github.com/allocsim/allocsim/trace/model"
)

// Tuning lists what the environment variables of JAX, or of TensorFlow, can change.
func (o Options) Tuning(job model.Job) api.Tuning {
	preallocating := api.Alternative{Line: "XLA_PYTHON_CLIENT_PREALLOCATE=true", Settings: []api.Setting{{Key: "preallocate", Value: true}}}
	growing := api.Alternative{Line: "XLA_PYTHON_CLIENT_PREALLOCATE=false", Settings: []api.Setting{{Key: "preallocate", Value: false}}}
	async := api.Alternative{Line: "XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async", Policy: cudaasync.Name}
	direct := api.Alternative{Line: "XLA_PYTHON_CLIENT_ALLOCATOR=platform", Policy: "direct"}
	t := api.Tuning{
		LiftLimit:  []api.Setting{{Key: "mem_fraction"}},
		RaiseLimit: "raise XLA_CLIENT_MEM_FRACTION, or XLA_PYTHON_CLIENT_MEM_FRACTION if the job sets that (JAX refuses to start with both)",
	}
	if job.TensorFlow {
		// TensorFlow never partitions its pool, and collects the garbage of one that grows.
		preallocating.Line, growing.Line = "TF_FORCE_GPU_ALLOW_GROWTH=false", "TF_FORCE_GPU_ALLOW_GROWTH=true"
		preallocating.Settings = append(preallocating.Settings, api.Setting{Key: "spatial_partitioning", Value: false})
		growing.Settings = append(growing.Settings, api.Setting{Key: "garbage_collection", Value: true})
		async.Line, direct.Line = "TF_GPU_ALLOCATOR=cuda_malloc_async", "TF_GPU_ALLOCATOR=cuda_malloc"
		t.RaiseLimit = "raise TensorFlow's memory_limit (tf.config.set_logical_device_configuration)"
	}
	add := func(a api.Alternative) { t.Groups = append(t.Groups, []api.Alternative{a}) }
	if !o.Preallocate {
		add(preallocating)
	}
	if job.Vendor == "" {
		add(async)
	}
	if o.Partitioned && !job.TensorFlow {
		add(o.unpartitioned(preallocating))
	}
	add(direct)
	if o.Preallocate {
		add(growing)
		t.Popular = []api.Alternative{growing}
	}
	return t
}

// unpartitioned turns off the partitioning, which only a preallocated pool has.
func (o Options) unpartitioned(preallocating api.Alternative) api.Alternative {
	a := api.Alternative{
		Line:     `XLA_FLAGS="$XLA_FLAGS --xla_gpu_enable_allocator_spatial_partitioning=false"`,
		Settings: []api.Setting{{Key: "spatial_partitioning", Value: false}},
		Note:     "The flag dates from June 2026. An older JAX stops at an unknown flag, and has no partitioning to turn off.",
	}
	if !o.Preallocate {
		a.Line, a.Settings = preallocating.Line+" "+a.Line, append(a.Settings, preallocating.Settings...)
	}
	return a
}
