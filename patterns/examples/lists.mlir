// Lists and optionals as the rules in control/ find them, for `gradlower check`.
!v = tensor<!tf_type.variant<tensor<*xf32>>>
!i = tensor<i32>
!item = tensor<2xf32>
!any = tensor<*xf32>

func.func @new_lists(%x: tensor<3x2xf32>) {
  %free = "tf.Const"() <{value = dense<-1> : !i}> : () -> !i
  %four = "tf.Const"() <{value = dense<4> : !i}> : () -> !i
  %shape = "tf.Const"() <{value = dense<2> : tensor<1xi32>}> : () -> tensor<1xi32>
  %order = "tf.Const"() <{value = dense<[2, 0, 1]> : tensor<3xi32>}> : () -> tensor<3xi32>
  %lengths = "tf.Const"() <{value = dense<[1, 2]> : tensor<2xi64>}> : () -> tensor<2xi64>
  %0 = "tf.EmptyTensorList"(%shape, %four) : (tensor<1xi32>, !i) -> !v
  %1 = "tf.TensorListReserve"(%shape, %four) : (tensor<1xi32>, !i) -> !v
  %2 = "tf.TensorListFromTensor"(%x, %shape) : (tensor<3x2xf32>, tensor<1xi32>) -> !v
  %3 = "tf.TensorListSplit"(%x, %free, %lengths) : (tensor<3x2xf32>, !i, tensor<2xi64>) -> !v
  %4 = "tf.TensorListScatter"(%x, %order, %shape) : (tensor<3x2xf32>, tensor<3xi32>, tensor<1xi32>) -> !v
  %5 = "tf.TensorListScatterV2"(%x, %order, %shape, %free) : (tensor<3x2xf32>, tensor<3xi32>, tensor<1xi32>, !i) -> !v
  %6 = "tf.TensorListScatterIntoExistingList"(%2, %x, %order) : (!v, tensor<3x2xf32>, tensor<3xi32>) -> !v
  return
}

func.func @items(%a: !item, %b: !item, %c: !item) {
  %free = "tf.Const"() <{value = dense<-1> : !i}> : () -> !i
  %one = "tf.Const"() <{value = dense<1> : !i}> : () -> !i
  %list = "tf._Items"(%free, %a, %b) : (!i, !item, !item) -> !v
  %0 = "tf.TensorListPushBack"(%list, %c) : (!v, !item) -> !v
  %1:2 = "tf.TensorListPopBack"(%list, %free) : (!v, !i) -> (!v, !item)
  %2 = "tf.TensorListGetItem"(%list, %one, %free) : (!v, !i, !i) -> !item
  %3 = "tf.TensorListSetItem"(%list, %one, %c) : (!v, !i, !item) -> !v
  %4 = "tf.TensorListResize"(%list, %one) : (!v, !i) -> !v
  %5 = "tf.TensorListConcatLists"(%list, %list) : (!v, !v) -> !v
  %6:2 = "tf.TensorListConcat"(%list) : (!v) -> (tensor<4xf32>, tensor<2xi64>)
  %7 = "tf.TensorListStack"(%list, %free) : (!v, !i) -> !any
  %8 = "tf.AddN"(%list, %list) : (!v, !v) -> !v
  return
}

// The list has 2 or 3 items, in a buffer of 4 rows.
func.func @rows(%buffer: tensor<4x2xf32>, %more: !i, %at: !i, %item: !item, %one_row: tensor<1x2xf32>, %indices: tensor<1xi32>) {
  %free = "tf.Const"() <{value = dense<-1> : !i}> : () -> !i
  %two = "tf.Const"() <{value = dense<2> : !i}> : () -> !i
  %four = "tf.Const"() <{value = dense<4> : !i}> : () -> !i
  %none = "tf.Const"() <{value = dense<> : tensor<0xi64>}> : () -> tensor<0xi64>
  %odd = "tf.FloorMod"(%more, %two) : (!i, !i) -> !i
  %length = "tf.AddV2"(%two, %odd) : (!i, !i) -> !i
  %rows = "tf.FloorMod"(%indices, %two) : (tensor<1xi32>, !i) -> tensor<1xi32>
  %bounded = "tf.Minimum"(%at, %two) : (!i, !i) -> !i
  %list = "tf._Rows"(%length, %four, %free, %buffer) : (!i, !i, !i, tensor<4x2xf32>) -> !v
  %0 = "tf.TensorListPushBack"(%list, %item) : (!v, !item) -> !v
  %1:2 = "tf.TensorListPopBack"(%list, %free) : (!v, !i) -> (!v, !item)
  %2 = "tf.TensorListGetItem"(%list, %at, %free) : (!v, !i, !i) -> !item
  %3 = "tf.TensorListSetItem"(%list, %at, %item) : (!v, !i, !item) -> !v
  %4 = "tf.TensorListSetItem"(%list, %bounded, %item) <{resize_if_index_out_of_bounds = true}> : (!v, !i, !item) -> !v
  %5 = "tf.TensorListResize"(%list, %bounded) : (!v, !i) -> !v
  %6 = "tf.TensorListLength"(%list) : (!v) -> !i
  %7 = "tf.TensorListElementShape"(%list) : (!v) -> tensor<1xi32>
  %8 = "tf.TensorListStack"(%list, %free) : (!v, !i) -> !any
  %9 = "tf.TensorListGather"(%list, %rows, %free) : (!v, tensor<1xi32>, !i) -> !any
  %10 = "tf.TensorListScatterIntoExistingList"(%list, %one_row, %rows) : (!v, tensor<1x2xf32>, tensor<1xi32>) -> !v
  %11:2 = "tf.TensorListConcatV2"(%list, %free, %none) : (!v, !i, tensor<0xi64>) -> (tensor<?xf32>, tensor<?xi64>)
  %12 = "tf._VariantAddN"(%list, %list) : (!v, !v) -> !v
  return
}

func.func @optionals(%side: !i, %a: !item, %b: !item) {
  %first = "tf._Tuple"(%a) : (!item) -> !v
  %second = "tf._Tuple"(%b) : (!item) -> !v
  %optional = "tf._Optional"(%side, %first, %second) : (!i, !v, !v) -> !v
  %0 = "tf.OptionalNone"() : () -> !v
  %1 = "tf.OptionalFromValue"(%a) <{side = 2}> : (!item) -> !v
  %2 = "tf.OptionalHasValue"(%optional) : (!v) -> tensor<i1>
  %3 = "tf.OptionalGetValue"(%optional) : (!v) -> !item
  %4 = "tf.ZerosLike"(%optional) : (!v) -> !v
  %5 = "tf._VariantZerosLike"(%optional) : (!v) -> !v
  return
}
