// Run Telegraf's nvidia_smi input once, with the program in the first argument, and print JSON.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/influxdata/telegraf"
	"github.com/influxdata/telegraf/plugins/inputs"
	"github.com/influxdata/telegraf/plugins/inputs/nvidia_smi"
)

type printer struct{ telegraf.Accumulator }

func (printer) AddFields(name string, fields map[string]any, tags map[string]string, _ ...time.Time) {
	json.NewEncoder(os.Stdout).Encode(map[string]any{"name": name, "fields": fields, "tags": tags})
}

type quiet struct{ telegraf.Logger }

func (quiet) Debugf(string, ...any) {}
func (quiet) Warnf(string, ...any)  {}

func main() {
	input := inputs.Inputs["nvidia_smi"]().(*nvidia_smi.NvidiaSMI)
	input.BinPath, input.Log = os.Args[1], quiet{}
	input.Timeout *= 100
	if err := input.Gather(printer{}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
