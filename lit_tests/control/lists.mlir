// RUN: gradlower opt %s --lower-control-flow | filecheck %s

// A loop of 100 steps pushes onto a buffer of 100 rows. One counter serves as the list's length too,
// and the body's unranked types are inferred.
// CHECK-LABEL: @main
// CHECK:       "tf.While"{{.*}} -> (tensor<i32>, tensor<2xf32>, tensor<100x2xf32>)
// CHECK-LABEL: private @while_body
// CHECK:       "tf.XlaDynamicUpdateSlice"{{.*}}(tensor<100x2xf32>, tensor<1x2xf32>, tensor<2xi32>)
!list = tensor<!tf_type.variant>
func.func @main(%x: tensor<2xf32>) -> tensor<*xf32> {
  %zero = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %any = "tf.Const"() <{value = dense<-1> : tensor<i32>}> : () -> tensor<i32>
  %empty = "tf.EmptyTensorList"(%any, %any) : (tensor<i32>, tensor<i32>) -> !list
  %end:3 = "tf.While"(%zero, %empty, %x) <{cond = @cond, body = @body}> : (tensor<i32>, !list, tensor<2xf32>) -> (tensor<i32>, !list, tensor<*xf32>)
  %all = "tf.TensorListStack"(%end#1, %any) : (!list, tensor<i32>) -> tensor<*xf32>
  return %all : tensor<*xf32>
}
func.func private @cond(%i: tensor<i32>, %list: !list, %x: tensor<*xf32>) -> tensor<i1> {
  %steps = "tf.Const"() <{value = dense<100> : tensor<i32>}> : () -> tensor<i32>
  %more = "tf.Less"(%i, %steps) : (tensor<i32>, tensor<i32>) -> tensor<i1>
  return %more : tensor<i1>
}
func.func private @body(%i: tensor<i32>, %list: !list, %x: tensor<*xf32>) -> (tensor<i32>, !list, tensor<*xf32>) {
  %one = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
  %next = "tf.AddV2"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
  %longer = "tf.TensorListPushBack"(%list, %x) : (!list, tensor<*xf32>) -> !list
  %y = "tf.Tanh"(%x) : (tensor<*xf32>) -> tensor<*xf32>
  return %next, %longer, %y : tensor<i32>, !list, tensor<*xf32>
}

// At four steps the loop unrolls, and its list leaves no trace.
// RUN: sed 's/dense<100>/dense<4>/' %s | gradlower opt --lower-control-flow | filecheck %s --check-prefix SHORT
// SHORT-COUNT-3: "tf.Tanh"
// SHORT-NEXT:    "tf.Pack"
// SHORT-NEXT:    return

// With large buffers, the loop becomes a nest. Its inner loop works on 25 rows, and takes five steps at a time.
// RUN: sed 's/tensor<2xf32>/tensor<2000xf32>/' %s | gradlower opt --lower-control-flow --unroll-partially | filecheck %s --check-prefix WIDE
// WIDE-LABEL:    private @chunk_body(
// WIDE:          "tf.GatherV2"{{.*}} -> tensor<25x2000xf32>
// WIDE:          "tf.While"{{.*}} -> (tensor<i32>, tensor<2000xf32>, tensor<25x2000xf32>, tensor<i32>, tensor<i32>)
// WIDE:          "tf.XlaDynamicUpdateSlice"{{.*}}(tensor<100x2000xf32>, tensor<25x2000xf32>, tensor<2xi32>)
// WIDE-COUNT-5: "tf.Tanh"
// WIDE-NOT:      "tf.Tanh"

// For Micro the body stays single.
// RUN: sed 's/tensor<2xf32>/tensor<2000xf32>/' %s | gradlower opt --lower-control-flow --chunk-loops | filecheck %s --check-prefix MICRO
// MICRO:     "tf.While"{{.*}} -> (tensor<i32>, tensor<2000xf32>, tensor<10x2000xf32>, tensor<i32>, tensor<i32>)
// MICRO:     "tf.Tanh"
// MICRO-NOT: "tf.Tanh"
