package plots_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/plots"
	"github.com/allocsim/allocsim/sim/result"
)

func ExampleFigures() {
	folder, err := result.Read("../sim/result/testdata/v1")
	if err != nil {
		panic(err)
	}
	figures, _, err := plots.Figures(folder)
	if err != nil {
		panic(err)
	}
	footprint := figures[slices.IndexFunc(figures, func(f plots.Figure) bool { return strings.HasPrefix(f.Name, "footprint-") })]
	var svg bytes.Buffer
	if err := footprint.WriteSVG(&svg); err != nil {
		panic(err)
	}
	fmt.Println(strings.Contains(svg.String(), footprint.Title))
	// Output: true
}
