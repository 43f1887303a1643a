// Package policies holds the allocator policies, and the registry through which a policy from
// another module joins them.
//
// A policy only places blocks. It takes memory from the Driver, which enforces capacity and
// charges time; the simulator derives every common metric. A new policy is an options struct, a
// type with Alloc and Free, and a call of Register. Package heap makes one from a placement rule alone.
package policies

import (
	"errors"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/policies/internal/cudaasync"
	"github.com/allocsim/allocsim/policies/internal/rmm"
	"github.com/allocsim/allocsim/policies/internal/torch"
	"github.com/allocsim/allocsim/policies/internal/xla"
)

// The interface of a policy. Package [api] documents every field and method.
//
//nolint:revive // each alias is documented where its type is defined
type (
	Policy            = api.Policy
	Request           = api.Request
	Placement         = api.Placement
	Block             = api.Block
	Trimmer           = api.Trimmer
	Reserver          = api.Reserver
	Restorer          = api.Restorer
	Toucher           = api.Toucher
	FreeWatcher       = api.FreeWatcher
	SyncWatcher       = api.SyncWatcher
	Site              = api.Site
	Reporter          = api.Reporter
	Env               = api.Env
	Driver            = api.Driver
	Host              = api.Host
	Definition[O any] = api.Definition[O]
	Traits            = api.Traits
	Stats             = api.Stats
	ReservationStats  = api.ReservationStats
	BlockPoolStats    = api.BlockPoolStats
)

// ErrRejected marks a request that a policy refuses however much memory there is.
var ErrRejected = api.ErrRejected

func init() {
	Register(torch.CUDA)
	Register(torch.NPU)
	Register(xla.BFC)
	Register(rmm.Pool)
	Register(cudaasync.Pool)
}

// isOutOfMemory tells a refusal for lack of memory from a fault.
func isOutOfMemory(err error) bool { return errors.Is(err, hw.ErrOutOfMemory) }
