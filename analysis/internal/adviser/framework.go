package adviser

import (
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/policies"
)

// framework is what the users of one allocator can set without changing its code.
type framework struct {
	// families are groups of candidates that differ only in a number. At most one of each is
	// recommended, and of those that do equally well, the earliest.
	families [][]candidate
	// popular are settings that forums recommend to everyone.
	popular []candidate
	// uncapped is the present policy without any limit of its own, so that a search can vary that.
	uncapped policies.Spec
	// raise says how to raise the allocator's limit.
	raise string
}

// candidate is one deployable setting.
type candidate struct {
	// spec is what a user would run, and trial that without any limit of its own.
	spec, trial string
	env         string
	// keys are the settings that it changes from the defaults; fewer are simpler.
	keys []string
	// needsLimit marks a setting that does nothing unless the allocator has a limit.
	needsLimit bool
}

// setting is the candidate's line without the name of PyTorch's variable.
func (c candidate) setting() string {
	if _, conf, found := strings.Cut(c.env, "_ALLOC_CONF="); found {
		return conf
	}
	return c.env
}

func frameworkOf(current policies.Spec) (framework, error) {
	name, settings, _ := options.ParseSpec(current.String())
	switch name {
	case "torch":
		return torchFramework(name, "PYTORCH_CUDA_ALLOC_CONF", settings)
	case "torch-npu":
		return torchFramework(name, "PYTORCH_NPU_ALLOC_CONF", settings)
	case "bfc":
		return jaxFramework(settings)
	}
	return framework{uncapped: current, raise: "raise the allocator's limit"}, nil
}

// torchFamilies lists settings in PyTorch's syntax, each family as a pattern and its numbers.
var torchFamilies = []struct {
	pattern string
	numbers []string
}{
	{pattern: ""},
	{pattern: "expandable_segments:True"},
	{"max_split_size_mb:%s", []string{"512", "256", "1024", "128", "2048", "64", "32"}},
	{"roundup_power2_divisions:%s", []string{"4", "8", "2", "16"}},
	{"garbage_collection_threshold:%s", []string{"0.8", "0.6"}},
	{"max_split_size_mb:%s,roundup_power2_divisions:4", []string{"512", "128"}},
	{"max_split_size_mb:%s,max_non_split_rounding_mb:256", []string{"256", "64"}},
	{"max_split_size_mb:%s,garbage_collection_threshold:0.6", []string{"512", "128"}},
	{"expandable_segments:True,roundup_power2_divisions:%s", []string{"16", "4"}},
}

func torchFramework(name, variable string, current []options.Setting) (framework, error) {
	// Every candidate keeps the job's memory fraction, and the options that describe its release
	// of PyTorch, which are those spelt key=value.
	var fraction, release, uncapped []options.Setting
	for _, s := range current {
		switch {
		case strings.HasPrefix(s.Value, "per_process_memory_fraction:"):
			fraction = append(fraction, s)
			continue
		case s.Key != "":
			release = append(release, s)
		}
		uncapped = append(uncapped, s)
	}
	candidateOf := func(conf string) candidate {
		_, own, _ := options.ParseSpec(":" + conf)
		c := candidate{
			spec:       options.FormatSpec(name, slices.Concat(own, fraction, release)),
			trial:      options.FormatSpec(name, slices.Concat(own, release)),
			env:        variable + "=" + strings.TrimPrefix(options.FormatSpec("", slices.Concat(own, fraction)), ":"),
			needsLimit: strings.Contains(conf, "garbage_collection_threshold"),
		}
		for _, s := range own {
			key, _, _ := strings.Cut(s.Value, ":")
			c.keys = append(c.keys, key)
		}
		return c
	}
	present, err := policies.Parse(options.FormatSpec(name, uncapped))
	f := framework{
		uncapped: present, raise: "raise the memory fraction",
		popular: []candidate{candidateOf("max_split_size_mb:128"), candidateOf("expandable_segments:True")},
	}
	for _, family := range torchFamilies {
		var members []candidate
		for _, number := range family.numbers {
			members = append(members, candidateOf(fmt.Sprintf(family.pattern, number)))
		}
		if members == nil {
			members = []candidate{candidateOf(family.pattern)}
		}
		f.families = append(f.families, members)
	}
	return f, err
}

func jaxFramework(current []options.Setting) (framework, error) {
	isFraction := func(s options.Setting) bool { return s.Key == "mem_fraction" }
	var fraction []options.Setting
	if i := slices.IndexFunc(current, isFraction); i >= 0 {
		fraction = current[i : i+1]
	}
	bfc := func(env string, own ...options.Setting) candidate {
		c := candidate{spec: options.FormatSpec("bfc", slices.Concat(own, fraction)), trial: options.FormatSpec("bfc", own), env: env}
		for _, s := range own {
			c.keys = append(c.keys, s.Key)
		}
		return c
	}
	growing := bfc("XLA_PYTHON_CLIENT_PREALLOCATE=false", options.Setting{Key: "preallocate", Value: "false"})
	present, err := policies.Parse(options.FormatSpec("bfc", slices.DeleteFunc(slices.Clone(current), isFraction)))
	return framework{
		uncapped: present,
		raise:    "raise XLA_CLIENT_MEM_FRACTION",
		popular:  []candidate{growing},
		families: [][]candidate{
			{bfc("XLA_PYTHON_CLIENT_PREALLOCATE=true")},
			{growing},
			{bfc("XLA_PYTHON_CLIENT_PREALLOCATE=true XLA_FLAGS=--xla_gpu_enable_allocator_spatial_partitioning=false",
				options.Setting{Key: "spatial_partitioning", Value: "false"})},
			{{spec: "direct", trial: "direct", env: "XLA_PYTHON_CLIENT_ALLOCATOR=platform", keys: []string{"allocator"}}},
		},
	}, err
}
