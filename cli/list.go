package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/serving"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/units"
)

var listTopics = []string{"policies", "defragmenters", "hardware", "generators", "kv"}

func listCommand(c *console.Console) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list policies|defragmenters|hardware|generators|kv [NAME]",
		Short: "List the policies, defragmenters, hardware profiles or generators, with their options",
		Long: `List the policies, defragmenters or generators with their options, or the hardware profiles.
"kv" lists the policies and the generator of "simulate kv".
With a NAME, show that one alone; a profile is printed as TOML to copy, change and pass to --hw.`,
		Example: `  simulate list policies
  simulate list policies buddy
  simulate list hardware h200 > my-card.toml`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: completeList,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return hint.Usagef("say what to list: %s", strings.Join(listTopics, ", "))
			}
			switch topic, names := args[0], args[1:]; topic {
			case "policies":
				return listDefinitions(c, "policy", policies.List(), names, asJSON)
			case "defragmenters":
				return listDefinitions(c, "defragmenter", policies.Defragmenters(), names, asJSON)
			case "generators":
				return listDefinitions(c, "generator", generatorInfos(), names, asJSON)
			case "kv":
				return listDefinitions(c, "KV cache policy", serving.List(), names, asJSON)
			case "hardware":
				return listHardware(c, names, asJSON)
			}
			return hint.Usagef("cannot list %q: %s", args[0], suggest.Hint(args[0], listTopics))
		},
	}
	flags.AddJSON(cmd, &asJSON)
	return cmd
}

func completeList(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	choices := map[string][]string{
		"": listTopics, "policies": flags.PolicyNames(), "hardware": flags.HardwareNames(), "generators": generatorNames(),
		"defragmenters": study.Map(policies.Defragmenters(), func(info policies.Info) string { return info.Name }),
	}
	return choices[strings.Join(args, " ")], cobra.ShellCompDirectiveNoFileComp
}

// generatorInfos describes generators as policies are described, since both take a SPEC.
func generatorInfos() (infos []policies.Info) {
	for _, generator := range trace.Generators() {
		info := policies.Info{Name: generator.Name, Summary: generator.Summary}
		for _, f := range generator.Options {
			info.Options = append(info.Options, policies.OptionInfo(f))
		}
		infos = append(infos, info)
	}
	return infos
}

func generatorNames() []string {
	return study.Map(generatorInfos(), func(info policies.Info) string { return info.Name })
}

// narrow keeps the item that is wanted, or all if none is named.
func narrow[T any](kind string, items []T, nameOf func(T) string, wanted []string) ([]T, error) {
	if len(wanted) == 0 {
		return items, nil
	}
	if i := slices.IndexFunc(items, func(item T) bool { return strings.EqualFold(nameOf(item), wanted[0]) }); i >= 0 {
		return items[i : i+1], nil
	}
	return nil, hint.Usagef("unknown %s %q: %s", kind, wanted[0], suggest.Hint(wanted[0], study.Map(items, nameOf)))
}

func listDefinitions(c *console.Console, kind string, all []policies.Info, wanted []string, asJSON bool) error {
	infos, err := narrow(kind, all, func(info policies.Info) string { return info.Name }, wanted)
	if err != nil {
		return err
	}
	if asJSON {
		return c.JSON(infos)
	}
	for i, info := range infos {
		if i > 0 {
			c.Printf("")
		}
		c.Printf("%s: %s", info.Name, info.Summary)
		c.Columns(optionRows(info.Options, infos[:i]))
	}
	return nil
}

// optionRows explains options, except that it only names those that it has explained earlier.
func optionRows(options []policies.OptionInfo, earlier []policies.Info) (rows [][]string) {
	const helpWidth, longestDefault = 66, 16
	var owners []string
	shared := map[string][]string{}
	for _, option := range options {
		owner := slices.IndexFunc(earlier, func(info policies.Info) bool {
			return slices.ContainsFunc(info.Options, func(o policies.OptionInfo) bool {
				return o.Key == option.Key && o.Default == option.Default && o.Help == option.Help
			})
		})
		if owner >= 0 {
			name := earlier[owner].Name
			if shared[name] == nil {
				owners = append(owners, name)
			}
			shared[name] = append(shared[name], option.Key)
			continue
		}
		help := option.Help
		if len(option.Choices) > 0 {
			help += " (" + strings.Join(option.Choices, ", ") + ")"
		}
		value := cmp.Or(option.Default, `""`)
		if len(value) > longestDefault {
			help, value = help+"; by default "+value, "..."
		}
		rows = appendWrapped(rows, "  "+option.Key+"="+value, help, helpWidth)
	}
	for _, owner := range owners {
		rows = appendWrapped(rows, "  as in "+owner+":", strings.Join(shared[owner], ", "), helpWidth)
	}
	return rows
}

func appendWrapped(rows [][]string, label, text string, width int) [][]string {
	lines := plaintext.Wrap(text, width)
	if len(lines) == 0 {
		lines = []string{""}
	}
	for _, line := range lines {
		rows, label = append(rows, []string{label, line}), ""
	}
	return rows
}

// device is the JSON of a hardware profile.
type device struct {
	Name                string       `json:"name"`
	Description         string       `json:"description"`
	CapacityBytes       units.Bytes  `json:"capacity_bytes"`
	SRAMBytes           *units.Bytes `json:"sram_bytes"`
	BytesPerSecond      *float64     `json:"bytes_per_second"`
	OperationsPerSecond *float64     `json:"operations_per_second"`
	TimeBasis           hw.Basis     `json:"time_basis"`
}

func listHardware(c *console.Console, wanted []string, asJSON bool) error {
	profiles, err := narrow("hardware profile", hw.List(), func(p *hw.Profile) string { return p.Name }, wanted)
	if err != nil {
		return err
	}
	if len(wanted) > 0 && !asJSON {
		_, err := io.WriteString(c.Out(), profiles[0].Text())
		return err
	}
	var devices []device
	rows := [][]string{{"name", "memory", "bandwidth", "compute", "times are", "device"}}
	for _, p := range profiles {
		d := device{
			Name: p.Name, Description: p.Description, CapacityBytes: p.Capacity, TimeBasis: p.TimeBasis(false),
			BytesPerSecond: known(p.Bandwidth), OperationsPerSecond: known(p.PeakOperations),
		}
		if p.SRAM != nil {
			d.SRAMBytes = &p.SRAM.Capacity
		}
		devices = append(devices, d)
		rows = append(rows, []string{
			p.Name, p.Capacity.String(), fmt.Sprintf("%.4g GB/s", p.Bandwidth/1e9), fmt.Sprintf("%.4g TOPS", p.PeakOperations/1e12),
			string(d.TimeBasis), p.Description,
		})
	}
	if asJSON {
		return c.JSON(devices)
	}
	c.Columns(rows)
	c.Printf("\n\"simulate list hardware NAME\" prints a profile, with the source of each figure.")
	return nil
}
