package plots_test

import (
	"bytes"
	"fmt"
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
	var svg bytes.Buffer
	if err := figures[0].WriteSVG(&svg); err != nil {
		panic(err)
	}
	fmt.Println(strings.HasPrefix(figures[0].Name, "footprint-"), strings.Contains(svg.String(), figures[0].Title))
	// Output: true true
}
