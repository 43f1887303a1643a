package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/cli/internal/flags"
	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/hw/calibrate"
	"github.com/allocsim/allocsim/internal/safefile"
)

func calibrateCommand(c *console.Console) *cobra.Command {
	var (
		out, name flags.Values[string]
		datasheet flags.Hardware
		force     bool
	)
	cmd := &cobra.Command{
		Use:   "calibrate COSTS.csv POWER.json...",
		Short: "Turn measurements of your own card into a hardware profile",
		Long: `Make a profile for --hw from the output of driver_costs.cu and power.py, which are in
tools/calibrate of the source. Where several files give a figure, the first counts. Add the log that
tools/live/calibrate.sh writes, and the driver's calls are priced as real replays paid for them.

Peak rates, alignment and page size are not measured. They come from --hw, else from the shipped
profile of the same device; failing that they are assumed.`,
		Example: `  nvcc -O2 -std=c++17 tools/calibrate/driver_costs.cu -lcuda -o driver_costs
  ./driver_costs > costs.csv && python3 tools/calibrate/power.py > power.json
  simulate calibrate costs.csv power.json --out my-card.toml`,
		Args: func(cmd *cobra.Command, args []string) error {
			return arguments("COSTS.csv", "POWER.json")(cmd, args[:min(len(args), 2)])
		},
		RunE: func(_ *cobra.Command, args []string) error {
			known, err := datasheet.Profile()
			if err != nil {
				return err
			}
			file := filepath.Base(out.Or("calibrated"))
			profile, err := calibrate.Profile(name.Or(strings.TrimSuffix(file, filepath.Ext(file))), known, args...)
			if err != nil {
				return err
			}
			if len(out.All) == 0 {
				_, err := io.WriteString(c.Out(), profile.Text())
				return err
			}
			return saveProfile(c, profile, out.All[0], args, force)
		},
	}
	out.Define(cmd, "out", flags.Once, flags.ParsePath, "the `FILE` to write (default: stdout)")
	name.Define(cmd, "name", flags.Once, flags.ParsePath, "the profile's `NAME` in results (default: that of the file)")
	datasheet.Define(cmd, "hw", flags.Once, flags.ParsePath, "take the figures that are not measured from this profile, `NAME|FILE`")
	flags.Complete(cmd, "hw", cobra.ShellCompDirectiveDefault, flags.HardwareNames)
	cmd.Flags().BoolVar(&force, "force", false, "replace a file that is there")
	return cmd
}

// saveProfile replaces a file only when asked to, since people edit profiles by hand.
func saveProfile(c *console.Console, profile *hw.Profile, path string, inputs []string, force bool) error {
	for _, input := range inputs {
		if safefile.Same(input, path) {
			return fmt.Errorf("%s is an input, which calibrate never overwrites: give the output another name", path)
		}
	}
	if _, err := os.Stat(path); err == nil && !force {
		return errors.New(path + " is there already: give another name, or --force to replace it")
	}
	if err := safefile.WriteBytes(path, []byte(profile.Text())); err != nil {
		return err
	}
	c.Printf("wrote %s: %s; use it with --hw", path, profile.Description)
	return nil
}
