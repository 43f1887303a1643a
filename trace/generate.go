package trace

import "github.com/allocsim/allocsim/trace/internal/gen"

// Generate makes the synthetic trace of a SPEC such as "churn:seed=2,live=10000". The same SPEC
// gives the same trace on every platform, and a long one is made again for each walk.
func Generate(spec string) (*Trace, error) { return gen.Generate(spec) }

// GeneratedName checks a SPEC without generating anything. It returns the name of its trace,
// which is the shortest SPEC that means the same.
func GeneratedName(spec string) (string, error) {
	parsed, err := gen.Parse(spec)
	if err != nil {
		return "", err
	}
	return parsed.String(), nil
}

// GeneratorInfo describes a generator.
type GeneratorInfo struct {
	Name, Summary string
	Options       []GeneratorOption
}

// GeneratorOption describes an option of a generator, as policies.OptionInfo does one of a policy.
type GeneratorOption struct {
	Key, Kind, Default string
	Choices            []string
	Help               string
}

// Generators describes every generator.
func Generators() (infos []GeneratorInfo) {
	for _, g := range gen.All {
		info := GeneratorInfo{Name: g.Name, Summary: g.Summary}
		for _, f := range g.Options() {
			info.Options = append(info.Options, GeneratorOption{Key: f.Key, Kind: f.Kind, Default: f.Text, Choices: f.Choices, Help: f.Help})
		}
		infos = append(infos, info)
	}
	return infos
}
