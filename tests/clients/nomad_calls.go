// The NVML calls of HashiCorp's Nomad plugin, each with the errors that the plugin lets pass.
// It prints a line for each device, and stops at the first call that the plugin would fail on.
package main

import (
	"fmt"
	"log"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

var (
	optional = []nvml.Return{nvml.ERROR_NOT_SUPPORTED}
	absent   = []nvml.Return{nvml.ERROR_NOT_FOUND, nvml.ERROR_INVALID_ARGUMENT}
)

func passes(call string, code nvml.Return, tolerated ...nvml.Return) bool {
	if code != nvml.SUCCESS && !slices.Contains(tolerated, code) {
		log.Fatalf("%s: %s", call, nvml.ErrorString(code))
	}
	return code == nvml.SUCCESS
}

func code[T any](_ T, result nvml.Return) nvml.Return           { return result }
func codeOfPair[T any](_, _ T, result nvml.Return) nvml.Return { return result }

func must[T any](value T, result nvml.Return) T {
	passes(fmt.Sprintf("a call for a %T", value), result)
	return value
}

func describe(uuid string) {
	device := must(nvml.DeviceGetHandleByUUID(uuid))
	passes("memory", code(device.GetMemoryInfo()), optional...)
	passes("BAR1", code(device.GetBAR1MemoryInfo()), optional...)
	passes("ECC", code(device.GetDetailedEccErrors(nvml.MEMORY_ERROR_TYPE_CORRECTED, nvml.VOLATILE_ECC)), optional...)
	whole, result := device.GetDeviceHandleFromMigDeviceHandle()
	if !passes("parent", result, absent...) {
		whole = device
		must(whole.GetUtilizationRates())
		passes("encoder", codeOfPair(whole.GetEncoderUtilization()))
		passes("decoder", codeOfPair(whole.GetDecoderUtilization()))
		passes("temperature", code(whole.GetTemperature(nvml.TEMPERATURE_GPU)), optional...)
	}
	passes("power", code(whole.GetPowerUsage()), optional...)
	passes("whole BAR1", code(whole.GetBAR1MemoryInfo()), optional...)
	passes("width", code(whole.GetMaxPcieLinkWidth()), optional...)
	passes("generation", code(whole.GetMaxPcieLinkGeneration()), optional...)
	passes("memory clock", code(whole.GetClockInfo(nvml.CLOCK_MEM)), optional...)
	must(whole.GetPciInfo())
	must(whole.GetClockInfo(nvml.CLOCK_GRAPHICS))
	must(whole.GetDisplayMode())
	must(whole.GetPersistenceMode())
	fmt.Println(uuid, must(device.GetName()))
}

func main() {
	passes("init", nvml.Init())
	must(nvml.SystemGetDriverVersion())
	for index := range must(nvml.DeviceGetCount()) {
		gpu := must(nvml.DeviceGetHandleByIndex(index))
		mode, _, result := gpu.GetMigMode()
		if !passes("MIG mode", result, optional...) || mode == nvml.DEVICE_MIG_DISABLE {
			describe(must(gpu.GetUUID()))
			continue
		}
		for place := range must(gpu.GetMaxMigDeviceCount()) {
			if slice, result := gpu.GetMigDeviceHandleByIndex(place); passes("slice", result, absent...) {
				describe(must(slice.GetUUID()))
			}
		}
	}
	passes("shutdown", nvml.Shutdown())
}
