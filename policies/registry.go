package policies

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/allocsim/allocsim/internal/options"
)

// Definition describes a policy whose options are the struct O.
//
// A field of O is an option if it has an `option` tag with its key. A `help` tag describes it, and
// the tags `choices` (a list with commas), `min` and `max` bound it. Its type is a bool, an
// integer, a float64, a string, units.Bytes, units.Nanos, or one with MarshalText and
// UnmarshalText. If *O has a method Validate() error, it has the last word.
type Definition[O any] struct {
	// Name is lower-case letters, digits, '-' and '_'.
	Name string
	// Summary is one line for "simulate list policies".
	Summary  string
	Defaults O
	New      func(Env, O) (Policy, error)
	// Traits may be nil if the policy has none.
	Traits func(O) Traits
	// Variants are settings ("key=value,key=value") that the conformance suite tests besides the defaults.
	Variants []string

	// translate rewrites settings given in a real allocator's own syntax as plain options, with
	// notes for the user.
	translate func([]options.Setting) ([]options.Setting, []string, error)
	// format spells the options that differ from the defaults as such settings.
	format func(changed []options.Setting) []options.Setting
}

// Traits are what results must say of a policy with its options, and what the simulator must know.
type Traits struct {
	// MovesData: live blocks change address, which a framework such as PyTorch cannot allow.
	MovesData bool
	// NeedsFuture: the policy reads the trace ahead, through Env.Future.
	NeedsFuture bool
	// OwnLimit: the policy enforces Env.Limit itself, so the driver does not.
	OwnLimit bool
}

// Info describes a registered policy.
type Info struct {
	Name     string       `json:"name"`
	Summary  string       `json:"summary"`
	Options  []OptionInfo `json:"options"`
	Variants []string     `json:"-"`
}

// OptionInfo describes one option of a policy.
type OptionInfo struct {
	Key string `json:"key"`
	// Kind is "bool", "integer", "number", "size", "duration" or "text".
	Kind    string   `json:"kind"`
	Default string   `json:"default"`
	Choices []string `json:"choices,omitempty"`
	Help    string   `json:"help"`
}

type entry struct {
	info    Info
	resolve func([]options.Setting) (Spec, error)
}

var (
	registryLock sync.RWMutex
	registry     = map[string]entry{}
	namePattern  = regexp.MustCompile(`^[a-z][a-z0-9_-]*$`)
)

// Register makes a policy available by name to the command line, scenarios and the conformance
// suite. Call it from an init function. It panics on a name that is taken or malformed.
func Register[O any](d Definition[O]) {
	if !namePattern.MatchString(d.Name) || d.New == nil {
		panic(fmt.Sprintf("policies: %q needs a name of lower-case letters, digits, - and _, and a New", d.Name))
	}
	info := Info{Name: d.Name, Summary: d.Summary, Options: []OptionInfo{}, Variants: d.Variants}
	for _, f := range options.Describe(&d.Defaults) {
		info.Options = append(info.Options, OptionInfo{Key: f.Key, Kind: f.Kind, Default: f.Text, Choices: f.Choices, Help: f.Help})
	}
	registryLock.Lock()
	defer registryLock.Unlock()
	if _, taken := registry[d.Name]; taken {
		panic(fmt.Sprintf("policies: %q is registered twice", d.Name))
	}
	registry[d.Name] = entry{info: info, resolve: d.resolve}
}

// List returns the registered policies, by name.
func List() []Info {
	registryLock.RLock()
	defer registryLock.RUnlock()
	infos := make([]Info, 0, len(registry))
	for _, name := range slices.Sorted(maps.Keys(registry)) {
		infos = append(infos, registry[name].info)
	}
	return infos
}

func lookUp(name string) (entry, bool) {
	registryLock.RLock()
	defer registryLock.RUnlock()
	e, ok := registry[name]
	return e, ok
}
