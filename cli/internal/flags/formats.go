package flags

import (
	"github.com/spf13/cobra"

	"github.com/allocsim/allocsim/report"
)

// Formats is --format, of figures.
type Formats struct{ lists Values[report.Formats] }

// Add adds the flag to a command.
func (f *Formats) Add(cmd *cobra.Command) {
	f.lists.Define(cmd, "format", Repeated, report.ParseFormats, "the figures' formats, a `LIST` of png, svg and pdf (default png,svg)")
	Complete(cmd, "format", cobra.ShellCompDirectiveNoFileComp, func() []string { return []string{"png", "svg", "pdf"} })
}

// Set returns the formats that were given, if any.
func (f *Formats) Set() (all report.Formats) {
	for _, list := range f.lists.All {
		all |= list
	}
	return all
}
